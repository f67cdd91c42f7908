//! Strategic merge patches, which Helm uses for the kinds that it was compiled with.
//!
//! The aim is Helm's result, faults included: a list with a repeated merge key loses or confuses items.

mod apply;
mod create;

pub use apply::apply;
pub use create::{Patch, three_way};
use serde_json::Value;

const DELETE_MARK: &str = "$patch";
const RETAIN_KEYS: &str = "$retainKeys";
const ORDER: &str = "$setElementOrder/";
const DELETE_SCALARS: &str = "$deleteFromPrimitiveList/";

/// What identifies an item to a patch: one field of it, or a scalar's own value.
fn identity<'a>(item: &'a Value, key: Option<&str>) -> &'a Value {
    key.map_or(item, |key| &item[key])
}

fn is_deletion(item: &Value) -> bool {
    item[DELETE_MARK] == "delete"
}

/// Where the first item with `item`'s identity stands in `list`.
fn rank(list: &[Value], item: &Value, key: Option<&str>) -> Option<usize> {
    list.iter().position(|other| identity(other, key) == identity(item, key))
}

#[cfg(test)]
mod tests;
