"""The pytest plugins that tests/conftest.py loads for the whole suite."""
