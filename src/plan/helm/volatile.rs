//! Values that a chart renders differently each time: random passwords, certificates, timestamps.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use serde_json::Value;

use crate::k8s::object::{ObjectId, Path, Shape, compare, normalize, secret};

/// Where each object of `first` differs from its twin in `second`, another render of the same
/// inputs.
pub fn paths(first: &[Value], second: &[Value]) -> Vec<Vec<Path>> {
    let by_id: HashMap<_, _> = second
        .iter()
        .rev()
        .map(|object| (ObjectId::of(object), object))
        .collect();
    let differing = |(index, object): (usize, &Value)| {
        let id = ObjectId::of(object);
        // An object with a random name has only its position in common with its twin.
        let beside = second
            .get(index)
            .filter(|other| other["kind"] == object["kind"]);
        match beside
            .filter(|other| *other == object)
            .or(by_id.get(&id).copied())
            .or(beside)
        {
            Some(twin) if twin != object => {
                let (object, twin) = (normalize(object), normalize(twin));
                compare::exactly(Shape::of(&id), &object, &twin)
                    .into_iter()
                    .map(|it| it.path)
                    .collect()
            }
            _ => Vec::new(),
        }
    };
    first.iter().enumerate().map(differing).collect()
}

/// Whether a line that `rendered` has and `stored` lacks seems to tell the time. Two renders within
/// one second would agree on such a value, so a later one is needed to see it change.
pub fn may_tell_time<'a>(
    rendered: impl IntoIterator<Item = &'a str>,
    stored: impl IntoIterator<Item = &'a str>,
    now: Timestamp,
) -> bool {
    // A chart's clock may be in any zone, so the date is yesterday's, today's or tomorrow's.
    let days = [-86_400, 0, 86_400]
        .map(|offset| Timestamp::from_second(now.as_second() + offset).unwrap_or(now));
    let dates = days.iter().flat_map(|day| {
        ["%Y-%m-%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%b %e "]
            .map(|it| day.strftime(it).to_string())
    });
    let epochs = [-1, 0].map(|offset| (now.as_second() / 1000 + offset).to_string());
    let marks: Vec<String> = dates.chain(epochs).collect();
    let known: HashSet<&str> = stored.into_iter().flat_map(str::lines).collect();
    rendered
        .into_iter()
        .flat_map(str::lines)
        .filter(|line| !known.contains(line))
        .any(|line| {
            let decoded = line
                .rsplit(' ')
                .next()
                .and_then(|word| secret::decode(word.trim_matches('"')))
                .unwrap_or_default();
            marks
                .iter()
                .any(|mark| line.contains(mark) || decoded.contains(mark))
        })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn random_values_and_names_are_found() {
        let render = |random: &str| {
            [
                json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "stringData": {"password": random, "user": "app"}}),
                json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": random}}),
            ]
        };
        let found = paths(&render("a"), &render("b"));
        let pointers: Vec<Vec<_>> = found
            .iter()
            .map(|paths| paths.iter().map(Path::pointer).collect())
            .collect();
        assert_eq!(pointers, [["/data/password"], ["/metadata/name"]]);
    }

    #[test]
    fn only_new_lines_with_the_present_time_count() {
        let now: Timestamp = "2026-03-04T05:06:07Z".parse().unwrap();
        assert!(may_tell_time(["at: 20260304050607"], [], now));
        assert!(may_tell_time(
            [format!("at: {}", now.as_second() - 2).as_str()],
            [],
            now
        ));
        assert!(!may_tell_time(
            ["built: 2026-03-04\nsince: 2020-01-01"],
            ["built: 2026-03-04"],
            now
        ));
    }
}
