"""The `Env` contract, which every backend keeps."""
