#!/usr/bin/env bash
# Every check that needs a GPU. `./dev gpu-check` puts this script, as `run`, into a folder that can be
# copied to any Linux machine with CUDA 12 or 13. Usage: run [FOLDER_FOR_THE_RESULTS [STEP...]]
# shellcheck disable=SC2329 # The steps are called by name.
set -uo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
results=${1-$here/results}
steps=("${@:2}")
if [[ ${#steps[@]} == 0 ]]; then steps=(probe selftest conformance recordings sanitizer table recipes timing peer); fi
read -ra timed_shape <<<"${MMAEMU_TIMED_SHAPE-2048 12288 4096}"
read -ra recorded <<<"${MMAEMU_RECORDED---model gpt2 --model llama3-8b --layer 256,4096 --layer 1024,8192 --m 1:64,96,128,256,512}"
export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}/usr/local/cuda/lib64
export PATH=$here/bin:$PATH:/usr/local/cuda/bin MMAEMU_ALLOW_GATED_KERNELS=1

# Says why, and gives the code of a step that is skipped.
skip() { echo "SKIPPED: $*"; return 77; }

probe() { mmaemu probe --refresh --atomics && mmaemu probe --json >"$results/probe.json"; }
selftest() { mmaemu selftest; }
conformance() { cuda_tests '~[no-gemm]~[recordings]'; }
has_fp8() { [[ $(mmaemu probe) == *"FP8 K"* ]] || skip "the GPU has no FP8, or is unknown"; }
recipes() { has_fp8 && mkdir -p "$results/recipes" && gpu_check recipes "$results/recipes"; }
timing() { gpu_check time "${timed_shape[@]}"; }

recordings() {
  [[ -n ${MMAEMU_RECORDINGS-} ]] || skip "MMAEMU_RECORDINGS is not set" || return
  cuda_tests '~[no-gemm][recordings]'
}

sanitizer() {
  command -v compute-sanitizer >/dev/null || skip "compute-sanitizer is not installed" || return
  for tool in memcheck racecheck synccheck; do
    compute-sanitizer --tool "$tool" --error-exitcode 1 mmaemu selftest || return
  done
}

table() {
  local file=$results/recorded.zst
  has_fp8 || return
  rm -f "$file"
  mmaemu tables record recorded "${recorded[@]}" -o "$file" || return
  mmaemu tables verify --device "$file"
}

peer() {
  python3 -c 'import mmaemu' 2>/dev/null || skip "python3 lacks the package mmaemu" || return
  python3 "$here/peer_gpu.py" "${timed_shape[@]}"
}

if mmaemu probe | grep '^no CUDA'; then exit 4; fi
mkdir -p "$results" || exit 2
failed=0
for step in "${steps[@]}"; do
  declare -F "$step" >/dev/null || { echo "there is no step $step" >&2; exit 2; }
  "$step" >"$results/$step.txt" 2>&1
  case $? in
    0) echo "passed   $step" ;;
    77) echo "skipped  $step: $(cut -d' ' -f2- "$results/$step.txt")" ;;
    *) echo "FAILED   $step" && tail -n 20 "$results/$step.txt" && failed=1 ;;
  esac
done
echo "The results are in $results"
exit $failed
