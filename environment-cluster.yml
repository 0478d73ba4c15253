# The S3 server of `make cluster` and of the tests of several replicas. The balancer, HAProxy, comes from the system.
name: hearth-cluster
channels:
  - conda-forge
  - nodefaults
dependencies:
  - rclone
