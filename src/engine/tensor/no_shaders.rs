//! A build without wgpu has no shaders.

use super::fusion::Fusion;
use super::value::Value;
use super::windows::ImageAxes;
use crate::model::{Graph, Node};

#[derive(Clone)]
pub enum Shaders {}

impl Shaders {
    pub fn rate(&self) -> f64 {
        match *self {}
    }

    pub fn in_each_form(&self) -> Vec<Self> {
        match *self {}
    }

    pub fn can_fuse(&self, _: &Graph, _: &Node) -> bool {
        match *self {}
    }

    pub fn apply(&self, _: &Graph, _: &Fusion, _: &[Value], _: ImageAxes) -> Option<Value> {
        match *self {}
    }
}
