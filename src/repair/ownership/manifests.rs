//! Takes objects out of a stored manifest, and adds them to another.

use serde_json::Value;

use crate::k8s::yaml;
use crate::release::manifest;

/// Other documents stay the same byte for byte. A List that loses an item is written anew.
pub fn without(text: &str, is_moved: impl Fn(&Value) -> bool) -> String {
    let rest = manifest::documents(text).into_iter().map(|document| {
        let objects: Vec<_> = manifest::readable_objects([document]).collect();
        if !objects.iter().any(&is_moved) {
            return [document.separator, document.text].concat();
        }
        let staying = objects.iter().filter(|it| !is_moved(it));
        staying.map(|it| written(it, document.source())).collect()
    });
    rest.collect()
}

/// `source` is the template that the object came from.
pub fn with(text: &str, object: &Value, source: Option<&str>) -> String {
    let line_end = if text.is_empty() || text.ends_with('\n') {
        ""
    } else {
        "\n"
    };
    format!("{text}{line_end}{}", written(object, source))
}

fn written(object: &Value, source: Option<&str>) -> String {
    let source = source
        .map(|it| format!("# Source: {it}\n"))
        .unwrap_or_default();
    format!("---\n{source}{}", yaml::emit(object))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_moved_objects_change_hands() {
        let first = "---\r\n# Source: a.yaml\r\n{apiVersion: v1, kind: A} # stays\r\n";
        let text = format!(
            "{first}---\n{{apiVersion: v1, kind: B}}\n---\napiVersion: v1\nkind: List\nitems: [{{apiVersion: v1, kind: B}}, {{apiVersion: v1, kind: C}}]"
        );
        let rest = without(&text, |it| it["kind"] == "B");
        assert_eq!(rest, format!("{first}---\napiVersion: v1\nkind: C\n"));
        let moved = &manifest::objects(&text).unwrap()[1];
        assert_eq!(
            manifest::objects(&with(&text, moved, Some("b.yaml"))).unwrap()[4],
            *moved
        );
    }
}
