//! Replaces each call of one of the file's own functions by that function's nodes.

use std::collections::HashMap;

use prost::Message;

use super::error::{Result, bail};
use super::limits::{self, MAX_NODES};
use super::proto::{AttributeProto, FunctionProto, NodeProto};

/// Exporters nest functions as deeply as the modules, so more levels mean that one calls itself.
const MAX_DEPTH: usize = 100;

/// The `nodes`, without any call of the `functions`.
pub fn inlined(nodes: Vec<NodeProto>, functions: &[FunctionProto]) -> Result<Vec<NodeProto>> {
    let by_name = functions.iter().map(|function| {
        let name = [&function.domain, &function.name, &function.overload];
        (name.map(String::as_str), function)
    });
    let mut inliner = Inliner {
        functions: by_name.collect(),
        nodes: Vec::new(),
        copies: 0,
        copied_bytes: 0,
    };
    for node in nodes {
        inliner.add(node, 0)?;
    }
    Ok(inliner.nodes)
}

struct Inliner<'a> {
    /// By domain, name and overload.
    functions: HashMap<[&'a str; 3], &'a FunctionProto>,
    nodes: Vec<NodeProto>,
    copies: usize,
    copied_bytes: u64,
}

impl Inliner<'_> {
    fn add(&mut self, node: NodeProto, depth: usize) -> Result<()> {
        let name = [&node.domain, &node.op_type, &node.overload].map(String::as_str);
        let Some(&function) = self.functions.get(&name) else {
            self.nodes.push(node);
            return Ok(());
        };
        if depth == MAX_DEPTH {
            bail!("the function {:?} calls itself", function.name);
        }
        let Some(output) = node.output.iter().find(|name| !name.is_empty()) else {
            return Ok(());
        };
        // No other call at this depth has this output, so the values of two calls stay apart.
        let scope = &format!("{output}/{depth}");
        for inner in &function.node {
            let copy = copy_for_call(inner, function, &node, scope);
            self.copies += 1;
            self.copied_bytes += copy.encoded_len() as u64;
            if self.copies > MAX_NODES {
                bail!("with its functions, the model is over the limit of {MAX_NODES} nodes");
            }
            limits::check_file(self.copied_bytes)?;
            self.add(copy, depth + 1)?;
        }
        Ok(())
    }
}

/// The node `inner` of `function`, with the values and attributes of the `call`.
fn copy_for_call(
    inner: &NodeProto,
    function: &FunctionProto,
    call: &NodeProto,
    scope: &str,
) -> NodeProto {
    let outer_name = |name: &String| {
        if name.is_empty() {
            return String::new();
        }
        if let Some(at) = function.input.iter().position(|input| input == name) {
            return call.input.get(at).cloned().unwrap_or_default();
        }
        let at = function.output.iter().position(|output| output == name);
        match at.and_then(|at| call.output.get(at)) {
            Some(output) if !output.is_empty() => output.clone(),
            _ => format!("{scope}/{name}"),
        }
    };
    let attributes = inner.attribute.iter().filter_map(|attribute| {
        if attribute.reference.is_empty() {
            return Some(attribute.clone());
        }
        let mut given = call.attribute.iter().chain(&function.defaults);
        Some(AttributeProto {
            name: attribute.name.clone(),
            ..given
                .find(|given| given.name == attribute.reference)?
                .clone()
        })
    });
    let has_names = !call.name.is_empty() && !inner.name.is_empty();
    NodeProto {
        input: inner.input.iter().map(outer_name).collect(),
        output: inner.output.iter().map(outer_name).collect(),
        name: match has_names {
            true => format!("{}/{}", call.name, inner.name),
            false => String::new(),
        },
        attribute: attributes.collect(),
        op_type: inner.op_type.clone(),
        domain: inner.domain.clone(),
        overload: inner.overload.clone(),
    }
}
