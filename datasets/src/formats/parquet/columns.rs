//! Finds the columns of images and labels in a Parquet schema.

use parquet::basic::{ConvertedType, Type as Physical};
use parquet::schema::types::{ColumnDescriptor, SchemaDescriptor};

use crate::error::{Fallible, bail, some_of};
use crate::formats::listed;
use crate::{ReadOptions, text};

/// Names of columns that hold image files, best first.
const IMAGE_NAMES: &[&str] = &["image", "img", "picture", "jpg", "png"];

/// Positions among the schema's leaves.
#[derive(Clone, Copy)]
pub(super) struct Columns {
    pub bytes: usize,
    pub path: Option<usize>,
    pub label: Option<usize>,
}

impl Columns {
    pub fn find(schema: &SchemaDescriptor, options: &ReadOptions) -> Fallible<Self> {
        let leaves = schema.columns();
        let binary = single_leaves(schema, is_binary);
        let top_names: Vec<&str> = binary.iter().map(|&at| top_name(&leaves[at])).collect();
        let bytes = match text::find_key(&top_names, IMAGE_NAMES) {
            Some(at) => binary[at],
            None if binary.len() == 1 => binary[0],
            None => bail!(
                "no column among {} clearly holds image files; store their bytes in one named \
                 image",
                some_of(leaves.iter().map(|leaf| leaf.path().string()))
            ),
        };
        let paths = single_leaves(schema, |leaf| is_path_of(leaf, &leaves[bytes]));
        let names: Vec<&str> = leaves.iter().map(|leaf| leaf.name()).collect();
        let candidates = single_leaves(schema, can_hold_labels);
        Ok(Self {
            bytes,
            path: paths.first().copied().filter(|&at| at != bytes),
            label: listed::label_column(&names, &candidates, options)?,
        })
    }

    /// The leaves that cannot say which split a row is in.
    pub fn unfit_for_splits(&self, schema: &SchemaDescriptor) -> Vec<usize> {
        let fit = single_leaves(schema, can_hold_labels);
        let is_unfit = |leaf: &usize| !fit.contains(leaf) || Some(*leaf) == self.label;
        (0..schema.num_columns()).filter(is_unfit).collect()
    }
}

/// The name of the outermost field that `leaf` belongs to.
pub(super) fn top_name(leaf: &ColumnDescriptor) -> &str {
    &leaf.path().parts()[0]
}

/// The leaves that have at most one value in a row, and that `fit`.
fn single_leaves(schema: &SchemaDescriptor, fit: impl Fn(&ColumnDescriptor) -> bool) -> Vec<usize> {
    let leaves = schema.columns();
    (0..leaves.len())
        .filter(|&at| leaves[at].max_rep_level() == 0 && fit(&leaves[at]))
        .collect()
}

/// Whether `leaf` holds bytes that are not text.
fn is_binary(leaf: &ColumnDescriptor) -> bool {
    leaf.physical_type() == Physical::BYTE_ARRAY && leaf.converted_type() == ConvertedType::NONE
}

fn is_path_of(leaf: &ColumnDescriptor, image: &ColumnDescriptor) -> bool {
    leaf.physical_type() == Physical::BYTE_ARRAY && leaf.path().parts() == [top_name(image), "path"]
}

fn can_hold_labels(leaf: &ColumnDescriptor) -> bool {
    leaf.path().parts().len() == 1
        && !is_binary(leaf)
        && !matches!(
            leaf.physical_type(),
            Physical::INT96 | Physical::FIXED_LEN_BYTE_ARRAY
        )
        && leaf.converted_type() != ConvertedType::DECIMAL
}
