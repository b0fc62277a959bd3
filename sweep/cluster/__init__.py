"""The Ray cluster that jobs run on, local or remote, and the executor that runs them through Ray Tune."""
