//! Checks values while they are being read, which is the only time that the parser can say on which
//! line they are.

use std::fmt::{self, Display};
use std::marker::PhantomData;

use serde::de::value::MapAccessDeserializer;
use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};

/// Hands `parse` a scalar as it was written, so that an unquoted `1.30` is not the number 1.3.
pub fn parsed<'de, Source: Deserializer<'de>, Parsed, Complaint: Display>(
    source: Source,
    expected: &'static str,
    parse: impl FnOnce(&str) -> Result<Parsed, Complaint>,
) -> Result<Parsed, Source::Error> {
    struct Text<Parse>(&'static str, Parse);

    impl<Parsed, Complaint: Display, Parse: FnOnce(&str) -> Result<Parsed, Complaint>> Visitor<'_>
        for Text<Parse>
    {
        type Value = Parsed;

        fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
            formatter.write_str(self.0)
        }

        fn visit_str<Failure: Error>(self, text: &str) -> Result<Parsed, Failure> {
            self.1(text).map_err(Failure::custom)
        }
    }

    source.deserialize_str(Text(expected, parse))
}

/// Reads a map as `Fields`, and has `check` look at the fields together.
pub fn checked<'de, Source: Deserializer<'de>, Fields: Deserialize<'de>, Checked>(
    source: Source,
    expected: &'static str,
    check: impl FnOnce(Fields) -> Result<Checked, &'static str>,
) -> Result<Checked, Source::Error> {
    struct Map<Fields, Check>(&'static str, Check, PhantomData<Fields>);

    impl<'de, Fields: Deserialize<'de>, Checked, Check> Visitor<'de> for Map<Fields, Check>
    where
        Check: FnOnce(Fields) -> Result<Checked, &'static str>,
    {
        type Value = Checked;

        fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
            formatter.write_str(self.0)
        }

        fn visit_map<Entries: MapAccess<'de>>(
            self,
            entries: Entries,
        ) -> Result<Checked, Entries::Error> {
            self.1(Fields::deserialize(MapAccessDeserializer::new(entries))?).map_err(Error::custom)
        }
    }

    source.deserialize_map(Map(expected, check, PhantomData))
}

/// A boolean, also in the older spellings that Helm's values files allow.
#[derive(Debug, Clone, Copy, schemars::JsonSchema)]
#[schemars(inline, description = "")]
pub struct Switch(pub bool);

impl<'de> Deserialize<'de> for Switch {
    fn deserialize<Source: Deserializer<'de>>(source: Source) -> Result<Self, Source::Error> {
        switch(source).map(Self)
    }
}

pub fn switch<'de, Source: Deserializer<'de>>(source: Source) -> Result<bool, Source::Error> {
    parsed(source, "true or false", |word| {
        match word.to_lowercase().as_str() {
            "true" | "yes" | "on" => Ok(true),
            "false" | "no" | "off" => Ok(false),
            _ => Err(format!("{word:?} is neither true nor false")),
        }
    })
}

/// Rejects whatever is there.
pub fn refused<'de, Source: Deserializer<'de>>(
    source: Source,
    complaint: &'static str,
) -> Result<(), Source::Error> {
    struct Refuse(&'static str);

    impl<'de> Visitor<'de> for Refuse {
        type Value = ();

        fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
            write!(formatter, "nothing here: {}", self.0)
        }

        fn visit_seq<Items: SeqAccess<'de>>(self, _: Items) -> Result<(), Items::Error> {
            Err(Error::custom(self.0))
        }
    }

    source.deserialize_seq(Refuse(complaint))
}
