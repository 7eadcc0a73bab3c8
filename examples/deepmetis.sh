#!/bin/sh
# DeepMetis's experiment on model A: examples/deepmetis.sh MNIST_FOLDER OUT [more flags]
# The folder holds MNIST's four gzipped IDX files. The same command resumes.
set -eu
mnist=$1 out=$2
shift 2
mutaug=${MUTAUG:-mutaug}
set -- --recipe "$(dirname "$0")/recipes/lenet5.toml" --train "$mnist/train-images-idx3-ubyte.gz" --train-size 10000 "$@"

[ -e "$out/model.onnx" ] || "$mutaug" train "$@" --out "$out/model.onnx"
[ -e "$out/weak.npz" ] || "$mutaug" dataset weaken --model "$out/model.onnx" \
    --tests "$mnist/t10k-images-idx3-ubyte.gz" --keep 1500 --out "$out/weak.npz"
"$mutaug" augment "$@" --model "$out/model.onnx" --tests "$out/weak.npz" --operators deepmetis --cache "$out/cache" --out "$out/run"
