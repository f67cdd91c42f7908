//! A JSON object whose values stay the text they were, so that big integers and unknown fields
//! survive an edit.

use std::fmt;

use serde::de::{DeserializeOwned, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

use crate::util::error::{Error, Result};

#[derive(Clone, Default)]
pub struct RawObject(Vec<(String, Box<RawValue>)>);

impl RawObject {
    /// Of two fields with one name the last counts, as in Go.
    pub fn raw(&self, field: &str) -> Option<&RawValue> {
        self.0
            .iter()
            .rfind(|(name, _)| name == field)
            .map(|(_, value)| &**value)
    }

    /// An absent or null field gives the default. The error never quotes the value.
    pub fn read<T: DeserializeOwned + Default>(&self, field: &str) -> Result<T> {
        let parsed = self
            .raw(field)
            .map_or(Ok(None), |raw| serde_json::from_str(raw.get()));
        parsed
            .map(Option::unwrap_or_default)
            .map_err(|_| Error::input(format!("its field `{field}` has the wrong type")))
    }

    pub fn set(&mut self, field: &str, value: &(impl Serialize + ?Sized)) {
        let value = serde_json::value::to_raw_value(value)
            .expect("records hold only what JSON can express");
        match self.0.iter_mut().rfind(|(name, _)| name == field) {
            Some((_, slot)) => *slot = value,
            None => self.0.push((field.to_owned(), value)),
        }
    }
}

impl Serialize for RawObject {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, value)| (name, value)))
    }
}

impl<'de> Deserialize<'de> for RawObject {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Fields)
    }
}

/// Far more than any object in a record has. Each field costs memory, however short its text.
const MAX_FIELDS: usize = 256;

struct Fields;

impl<'de> Visitor<'de> for Fields {
    type Value = RawObject;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<RawObject, A::Error> {
        let mut fields = Vec::new();
        while let Some(field) = map.next_entry()? {
            if fields.len() == MAX_FIELDS {
                return Err(serde::de::Error::custom("too many fields"));
            }
            fields.push(field);
        }
        Ok(RawObject(fields))
    }
}
