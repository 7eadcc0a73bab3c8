//! Compiles a loop once for each common element-wise function.

use mutaug_kernels::{vectorised, widely_vectorised};

use crate::model::{Binary, Unary};

/// Calls `work` with the function as a constant, where that lets its loop be vectorised.
#[inline(always)]
pub(super) fn specialise_unary(function: Unary, work: impl FnOnce(Unary)) {
    widely_vectorised(
        #[inline(always)]
        || match function {
            Unary::Relu => work(Unary::Relu),
            Unary::Round => work(Unary::Round),
            Unary::Sigmoid => work(Unary::Sigmoid),
            Unary::Gelu => work(Unary::Gelu),
            Unary::Abs => work(Unary::Abs),
            Unary::LeakyRelu { slope } => work(Unary::LeakyRelu { slope }),
            Unary::Clip { min, max } => work(Unary::Clip { min, max }),
            Unary::HardSigmoid { slope, offset } => work(Unary::HardSigmoid { slope, offset }),
            other => work(other),
        },
    );
}

/// The same as [`specialise_unary`], for functions of two values.
#[inline(always)]
pub(super) fn specialise_binary(function: Binary, work: impl FnOnce(Binary)) {
    vectorised(
        #[inline(always)]
        || match function {
            Binary::Add => work(Binary::Add),
            Binary::Sub => work(Binary::Sub),
            Binary::Mul => work(Binary::Mul),
            Binary::Div => work(Binary::Div),
            other => work(other),
        },
    );
}
