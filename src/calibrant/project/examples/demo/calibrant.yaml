# `local` needs no key. For a hosted judge, pass `--judge openai/gpt-6-luna` or change this line.
judge: local
