version: 1
refs:
  WORK_KEY: sk-made-up-dsh-key
