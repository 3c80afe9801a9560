"""The kit serves `EngineService` here, and decides which sessions stay open."""
