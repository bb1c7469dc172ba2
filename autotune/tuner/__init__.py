"""The search: Optuna proposes, and worker processes compile, check and time."""
