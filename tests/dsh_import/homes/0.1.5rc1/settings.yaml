{
  "llm-pi-ai": {
    "providers": {
      "work": {
        "api": "openai-completions",
        "baseURL": "http://127.0.0.1:37717/v1",
        "apiKeyEnv": "WORK_KEY",
        "models": [
          {
            "id": "gpt-4.1",
            "contextWindow": 100000,
            "input": [
              "text",
              "image"
            ]
          }
        ]
      }
    }
  },
  "agent-default-model": {
    "provider": "work",
    "model": "gpt-4.1"
  }
}