//! The post-training survivors, counted by layer and operator.

use std::collections::BTreeMap;

use askama::Template;

use crate::report::markup::filters;
use crate::report::{Family, LayerReport, Report, Verdict};

/// Of a cell whose mutants all survive. It stays below 1 so that the text can still be read.
const MAX_OPACITY: f64 = 0.7;

/// Layers and operators are in the order of their first mutants.
#[derive(Template)]
#[template(path = "page/heat_map.html")]
pub struct HeatMap<'a> {
    has_search: bool,
    columns: Vec<Column<'a>>,
    rows: Vec<Row<'a>>,
}

struct Column<'a> {
    operator: &'a str,
    fault: &'a str,
}

struct Row<'a> {
    layer: &'a str,
    /// As in the model's file.
    layer_name: &'a str,
    cells: Vec<Cell>,
}

#[derive(Clone, Copy, Default)]
struct Cell {
    mutants: usize,
    survivors_before: usize,
    survivors_after: usize,
}

impl<'a> HeatMap<'a> {
    pub fn of(report: &'a Report) -> Self {
        let mut layers = Vec::new();
        let mut operators = Vec::new();
        let mut cells: BTreeMap<(&str, &str), Cell> = BTreeMap::new();
        let mutants = report.of(Family::PostTraining);
        for mutant in mutants.filter(|mutant| mutant.before.counts()) {
            let layer = mutant.layer.as_deref().unwrap_or_default();
            let operator = mutant.operator.as_str();
            if !layers.contains(&layer) {
                layers.push(layer);
            }
            if !operators.contains(&operator) {
                operators.push(operator);
            }
            let cell = cells.entry((layer, operator)).or_default();
            cell.mutants += 1;
            cell.survivors_before += usize::from(mutant.before == Verdict::Survived);
            cell.survivors_after += usize::from(mutant.after == Verdict::Survived);
        }

        let columns = operators.iter().map(|&operator| Column {
            operator,
            fault: report.fault_of(Family::PostTraining, operator),
        });
        let rows = layers.into_iter().map(|layer| Row {
            layer,
            layer_name: layer_name(report, layer),
            cells: operators
                .iter()
                .map(|&operator| cells.get(&(layer, operator)).copied().unwrap_or_default())
                .collect(),
        });
        Self {
            has_search: report.search.is_some(),
            columns: columns.collect(),
            rows: rows.collect(),
        }
    }
}

impl Cell {
    fn opacity(&self) -> f64 {
        MAX_OPACITY * self.survivors_before as f64 / self.mutants as f64
    }
}

fn layer_name<'a>(report: &'a Report, id: &'a str) -> &'a str {
    let layer = report.layers.iter().find(|layer| layer.id == id);
    layer.map_or(id, LayerReport::title)
}
