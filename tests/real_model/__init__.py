"""The engines on a real local model, under llama.cpp. `make real-model` runs it."""
