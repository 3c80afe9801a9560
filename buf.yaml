version: v2
modules:
  - path: protos
lint:
  use:
    - STANDARD
    - COMMENTS
  ignore:
    - protos/google
breaking:
  use:
    - FILE
  ignore:
    - protos/google
