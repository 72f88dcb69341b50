version: v2
lint:
  use: [STANDARD]
  # GetItem and GetUser return the resource itself.
  except: [RPC_RESPONSE_STANDARD_NAME]
