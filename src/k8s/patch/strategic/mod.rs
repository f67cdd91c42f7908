//! Strategic merge patches, which Helm uses for the kinds that it was compiled with.
//!
//! The aim is Helm's result, faults included: a list with a repeated merge key loses or confuses
//! items.

mod apply;
mod create;

use std::collections::HashMap;

pub use apply::apply;
pub use create::three_way;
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

/// Where the first item with each identity stands in a list.
struct Ranks<'a> {
    key: Option<&'a str>,
    places: HashMap<Value, usize>,
}

impl<'a> Ranks<'a> {
    fn new(list: &[Value], key: Option<&'a str>) -> Self {
        let mut ranks = Self {
            key,
            places: HashMap::new(),
        };
        list.iter()
            .enumerate()
            .for_each(|(place, item)| ranks.note(item, place));
        ranks
    }

    fn note(&mut self, item: &Value, place: usize) {
        self.places
            .entry(identity(item, self.key).clone())
            .or_insert(place);
    }

    fn of(&self, item: &Value) -> Option<usize> {
        self.places.get(identity(item, self.key)).copied()
    }
}

#[cfg(test)]
mod tests;
