//! Reading and writing sets through the public API.

mod arrays;
mod class_files;
mod depth;
mod downloads;
mod ecosystem;
mod errors;
mod folders;
mod images;
mod limits;
mod lists;
mod pixel_tables;
mod resizing;
mod round_trip;
mod splits;
mod support;
mod tags;
