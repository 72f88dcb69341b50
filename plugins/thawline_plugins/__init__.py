"""The built-in strategies and rerankers. They use the public plugin API and nothing else."""
