//! Predictions as JSON or JSON lines, which become a table with a row for each record.

use std::collections::BTreeSet;

use serde_json::{Deserializer, Value};

use super::columns::is_key;
use crate::error::{Fallible, bail};
use crate::table::{Table, writer};

/// Pairs of a column's name and a cell.
type Record = Vec<(String, String)>;

pub(super) fn as_table(text: &str) -> Fallible<Table> {
    let records = match Deserializer::from_str(text).into_iter().collect() {
        Ok(values) => records(values),
        Err(cause) => bail!("it is no valid JSON: {cause}; write one list, or a record a line"),
    };
    if records.is_empty() {
        bail!("this JSON has no records; write a prediction for each image");
    }
    let names = BTreeSet::from_iter(records.iter().flatten().map(|(name, _)| name));
    let names = Vec::from_iter(names);
    let mut table = writer(b"sep=,\n".to_vec(), b',');
    table.write_record(&names)?;
    for record in &records {
        let mut cells = vec![""; names.len()];
        for (name, cell) in record {
            cells[names.partition_point(|other| *other < name)] = cell;
        }
        table.write_record(cells)?;
    }
    table.flush()?;
    Table::of_text(String::from_utf8_lossy(table.get_ref()).into_owned())
}

fn records(values: Vec<Value>) -> Vec<Record> {
    match <[Value; 1]>::try_from(values) {
        Ok([Value::Array(list)]) | Err(list) => in_order(&list),
        Ok([Value::Object(map)]) => {
            let mut lists = map.values().filter_map(Value::as_array);
            // A server wraps its list, like {"predictions": [...]}.
            if let (Some(list), None) = (lists.next(), lists.next()) {
                return in_order(list);
            }
            let named = map.iter().map(|(file, value)| {
                [vec![("file".into(), file.clone())], cells_of("", value)].concat()
            });
            named.collect()
        }
        Ok(_) => Vec::new(),
    }
}

/// A record that does not name its image is for the one at its own position.
fn in_order(values: &[Value]) -> Vec<Record> {
    let mut records = Vec::from_iter(values.iter().map(|value| cells_of("", value)));
    for (position, record) in records.iter_mut().enumerate() {
        if !record.iter().any(|(name, _)| is_key(name)) {
            record.push(("index".into(), position.to_string()));
        }
    }
    records
}

/// The cells of a `value` that is called `name`, or that has no name.
fn cells_of(name: &str, value: &Value) -> Record {
    let joined = |part: &str| match name {
        "" => part.to_string(),
        _ => format!("{name}_{part}"),
    };
    match value {
        Value::Object(fields) => fields
            .iter()
            .flat_map(|(field, value)| cells_of(&joined(field), value))
            .collect(),
        Value::Array(list) if list.len() == 1 && !list[0].is_object() => cells_of(name, &list[0]),
        Value::Array(list) => (0..)
            .zip(list)
            .flat_map(|(position, item)| item_cells(name, position, item))
            .collect(),
        _ => {
            let name = if name.is_empty() { "prediction" } else { name };
            let cell = value
                .as_str()
                .map_or_else(|| value.to_string(), str::to_string);
            vec![(name.into(), cell)]
        }
    }
}

/// A list holds the outputs in their order, or else the best classes in theirs.
fn item_cells(list: &str, position: usize, item: &Value) -> Record {
    let holds_outputs = ["", "prediction", "predictions", "outputs"].contains(&list);
    match item {
        Value::Object(_) => {
            let cells = cells_of("", item).into_iter();
            Vec::from_iter(cells.map(|(field, cell)| (format!("{field}_{position}"), cell)))
        }
        Value::Number(_) if holds_outputs => cells_of(&format!("output_{position}"), item),
        _ if list.is_empty() => cells_of(&format!("top_{position}"), item),
        _ => cells_of(&format!("{list}_{position}"), item),
    }
}
