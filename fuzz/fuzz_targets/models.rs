//! ONNX files. The sources are included, rather than the crate, which would bring burn with it.

#![no_main]
#![expect(dead_code, unused_imports, reason = "the rest of mutaug is left out")]

#[path = "../../src/error.rs"]
mod error;
#[path = "../../src/model/mod.rs"]
mod model;

use std::path::Path;

// The included sources may refer to these two as `crate::Error` and `crate::Result`.
use error::{Error, Result};
use model::onnx::{ReadOptions, read_bytes, write};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let name = Path::new("fuzz.onnx");
    let options = ReadOptions {
        image: Some([6, 5, 2]),
        ..ReadOptions::default()
    };
    let Ok(model) = read_bytes(input, name, &options) else {
        return;
    };
    // Reading the written file checks the shape of every node a second time.
    match write(&model).and_then(|bytes| read_bytes(&bytes, name, &options)) {
        Ok(back) => assert_eq!(back.graph.output_size(), model.graph.output_size()),
        Err(error) => assert!(error.to_string().contains("limit"), "{error}"),
    }
});
