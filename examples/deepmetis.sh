#!/bin/sh
# DeepMetis's experiment on model A: examples/deepmetis.sh MNIST_FOLDER OUT [more flags]
# The folder holds MNIST's four gzipped IDX files. The same command resumes.
set -eu
mnist=$1
out=$2
shift 2
mutaug=${MUTAUG:-mutaug}
# From here on, "$@" holds the training flags, and then any that were given.
set -- --recipe "$(dirname "$0")/recipes/lenet5.toml" \
    --train "$mnist/train-images-idx3-ubyte.gz" --train-size 10000 "$@"

if [ ! -e "$out/model.onnx" ]; then
    "$mutaug" train "$@" --out "$out/model.onnx"
fi
if [ ! -e "$out/weak.npz" ]; then
    "$mutaug" dataset weaken --model "$out/model.onnx" \
        --tests "$mnist/t10k-images-idx3-ubyte.gz" --keep 1500 --out "$out/weak.npz"
fi
"$mutaug" augment "$@" --model "$out/model.onnx" --tests "$out/weak.npz" \
    --operators deepmetis --graded 0 --changes full --cache "$out/cache" --out "$out/run"
