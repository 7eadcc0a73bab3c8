//! A program that uses every public item of version 0.1.0, as one outside this repository would.
//!
//! It must keep compiling and passing as it is. If it does not, a change has broken somebody's
//! program: mend the library, not this test. Items added since then belong in other tests.

mod released_api {
    #[macro_use]
    mod support;

    mod datasets;
    mod errors;
    mod jobs;
    mod results;
    mod settings;
    mod transforms;
}
