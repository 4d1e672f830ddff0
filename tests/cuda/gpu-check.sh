#!/usr/bin/env bash
# Every check that needs a GPU. `./dev gpu-check` puts this script, as `run`, into a folder for a
# machine that has NVIDIA's driver and torch. Usage: run [FOLDER_FOR_THE_RESULTS [STEP...]]
# shellcheck disable=SC2329 # The steps are called by name.
set -uo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
python=${PYTHON-python3}
# The most valuable first, each with the seconds after which it is stopped.
limits=(probe:30 selftest:150 tensors:90 model:45 table:90 timing:45 conformance:90 recordings:45 recipes:20 peer:30 sanitizer:120)
in_all=${MMAEMU_CHECK_SECONDS-450}
read -ra timed_shape <<<"${MMAEMU_TIMED_SHAPE-2048 12288 4096}"
read -ra recorded <<<"${MMAEMU_RECORDED---model gpt2 --model llama3-8b --layer 256,4096 --layer 1024,8192 --m 1:64,96,128,256,512}"

# Says why, and gives the code of a step that is skipped.
skip() { echo "SKIPPED: $*"; return 77; }

# has FIELD NAME: whether the probe found that library.
has() { ! grep -q "\"$1\": *\"\"" "$work/probe.json" || skip "$2 is missing; PYTHON can name a Python with torch"; }
has_nvrtc() { has nvrtc NVRTC; }

probe() { mmaemu probe --refresh --atomics && mmaemu probe --json >"$results/probe.json"; }
selftest() { has_nvrtc && mmaemu selftest; }
conformance() { has_nvrtc && cuda_tests '~[no-gemm]~[recordings]'; }
timing() { has_nvrtc && gpu_check time "${timed_shape[@]}"; }

has_torch() {
  "$python" -c 'import torch; assert torch.cuda.is_available() and torch.__version__ >= "2.9"' 2>/dev/null ||
    skip "$python has no torch 2.9 or later that sees the GPU"
}

model() { has_torch && "$python" "$here/record_model.py" "$results/model.safetensors"; }

tensors() {
  has_nvrtc && has_torch || return
  PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 "$python" -m pytest -v -rs -c /dev/null -p no:cacheprovider "$here/test_tensors.py"
}

table() {
  local file=$results/recorded.zst
  has cublaslt cuBLASLt || return
  rm -f "$file"
  mmaemu tables record recorded "${recorded[@]}" -o "$file" || return
  mmaemu tables verify --device "$file"
}

recipes() {
  has cublaslt cuBLASLt || return
  grep -q '"fp8_k": *[1-9]' "$work/probe.json" || skip "the GPU has no FP8, or is unknown" || return
  mkdir -p "$results/recipes" && gpu_check recipes "$results/recipes"
}

recordings() {
  [[ -n ${MMAEMU_RECORDINGS-} ]] || skip "MMAEMU_RECORDINGS is not set" || return
  has_nvrtc && cuda_tests '~[no-gemm][recordings]'
}

peer() {
  "$python" -c 'import mmaemu' 2>/dev/null || skip "$python lacks the package mmaemu" || return
  "$python" "$here/peer_gpu.py" "${timed_shape[@]}"
}

sanitizer() {
  has_nvrtc || return
  command -v compute-sanitizer >/dev/null || skip "compute-sanitizer is not installed" || return
  for tool in memcheck racecheck synccheck; do
    compute-sanitizer --tool "$tool" --error-exitcode 1 "$work/libmmaemu/mmaemu" selftest || return
  done
}

# `timeout` needs a process, so each step is this script again.
if [[ ${1-} == --step ]]; then
  results=$2 work=$3
  "$4"
  exit
fi

fail() { echo "$*" >&2; exit 2; }
is_step() { [[ " ${limits[*]}" == *" $1:"* ]]; }

# A step's name, or an option, is not meant as the folder.
if [[ ${1-} == -* ]] || is_step "${1-}"; then
  fail "Usage: $0 [FOLDER_FOR_THE_RESULTS [STEP...]]; the steps are ${limits[*]%:*}"
fi
results=${1-$here/results}
steps=("${@:2}")
if [[ ${#steps[@]} == 0 ]]; then steps=("${limits[@]%:*}"); fi
for step in "${steps[@]}"; do
  is_step "$step" || fail "there is no step $step; there are ${limits[*]%:*}"
done
needed=$(<"$here/glibc") present=$(getconf GNU_LIBC_VERSION)
printf '%s\n' "$needed" "${present#glibc }" | sort -VC || fail "this needs glibc $needed or later, not $present"

work=$(mktemp -d) || exit 2
trap 'rm -rf "$work"' EXIT
pip=("$here"/wheels/pip-*.whl)
"$python" "${pip[0]}/pip" --isolated install --quiet --no-index --no-deps --root-user-action ignore \
  --find-links "$here/wheels" --target "$work" --requirement "$here/wheels/requirements.txt" ||
  fail "$python cannot install the wheels; PYTHON can name another"
export PYTHONPATH=$work${PYTHONPATH:+:$PYTHONPATH} PATH=$work/bin:$here/bin:$PATH:/usr/local/cuda/bin
# A step that is stopped keeps its log.
export PYTHONUNBUFFERED=1
# The wheel's command finds pip's libraries itself, and is the first to be asked.
if mmaemu probe | grep '^no CUDA'; then exit 4; fi
mmaemu probe --json >"$work/probe.json"
MMAEMU_NVIDIA_PATH=$("$python" -c 'from libmmaemu import _machine; print(*_machine.nvidia_folders(), sep=":")'):${MMAEMU_NVIDIA_PATH-}
export MMAEMU_NVIDIA_PATH

mkdir -p "$results" && results=$(cd "$results" && pwd) || exit 2
failed=0 has_tested=
# `timeout` gives a step a process group of its own, which Ctrl-C does not reach.
interrupted=
trap 'interrupted=1; kill $! 2>/dev/null' INT TERM
for step in "${steps[@]}"; do
  seconds=$(printf '%s\n' "${limits[@]}" | sed -n "s/^$step://p")
  # Steps that are named have all the time that is left.
  if ((seconds > in_all - SECONDS || $# > 1)); then seconds=$((in_all - SECONDS)); fi
  began=$SECONDS code=124
  if ((seconds > 0)); then
    timeout --kill-after 5 "$seconds" bash "$here/run" --step "$results" "$work" "$step" >"$results/$step.txt" 2>&1 &
    wait $!
    code=$?
  fi
  if [[ $interrupted ]]; then wait; code=124; fi
  if [[ $code != 77 && ($step != probe || $# -gt 1) ]]; then has_tested=1; fi
  case $code in
    0) line="passed   $step in $((SECONDS - began)) s" ;;
    77) line="skipped  $step: $(sed -n 's/^SKIPPED: //p' "$results/$step.txt")" ;;
    124) line="STOPPED  $step after $((SECONDS - began)) s; name it to give it more time" failed=$((failed ? failed : 3)) ;;
    *) line="FAILED   $step" failed=1 ;;
  esac
  echo "$line" | tee -a "$results/summary.txt"
  if [[ $line == FAILED* ]]; then tail -n 20 "$results/$step.txt" | sed 's/^/    /'; fi
  tar -czf "$results.part" -C "$results" . && mv "$results.part" "$results.tar.gz"
  if [[ $interrupted ]]; then break; fi
done
if [[ ! $has_tested && $failed == 0 ]]; then echo "Nothing was tested."; failed=4; fi
echo "The results are in $results, and all of them in $results.tar.gz"
exit $failed
