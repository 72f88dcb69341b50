"""The gRPC shell: messages in, calls on the service, messages out."""
