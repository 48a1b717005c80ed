#!/bin/sh
# Prints the folder of the model to run. MODEL is a folder, or else gpt2 (the default) or
# distilgpt2, which are downloaded from HF_ENDPOINT into the cache unless OFFLINE=1.
set -eu
# shellcheck source=scripts/downloads.sh
. "$(dirname "$0")/downloads.sh"

model=${MODEL:-gpt2}
[ -z "${MODEL:-}" ] || [ ! -d "$MODEL" ] || answer "$MODEL"
case $model in
gpt2) publisher=openai-community ;;
distilgpt2) publisher=distilbert ;;
*) answer_users_folder "$model" ;;
esac
hub=${HF_ENDPOINT:-https://huggingface.co}
describe_files "$model" "$model" "${hub%/}/$publisher/$model/resolve/main"
answer_cache
say "Found no model to run. Pass MODEL=DIR, a GPT-2 folder from Hugging Face."
exit 1
