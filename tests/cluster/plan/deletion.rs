//! The chart drops an object.

use super::fixtures::*;
use super::table::*;

on_routes!(dropped_objects, |route| run(route, &[], cases()));

fn cases() -> Vec<Case> {
    let plain = || config_map("a: '1'");
    let policy = |value: &str| {
        with_metadata(
            &format!("annotations: {{helm.sh/resource-policy: {value}}}"),
            &plain(),
        )
    };
    let set_policy =
        |value: &str| format!("metadata: {{annotations: {{helm.sh/resource-policy: {value}}}}}");
    vec![
        dropped("plain", plain()).always(action("delete")),
        dropped("widget", widget("size: 1")).always(action("delete")),
        dropped("keep-in-both", policy("keep")).always(action("keep").leaves("/data/a", "'1'")),
        dropped("keep-live-only", plain())
            .edited(set_policy("keep"))
            .always(action("keep")),
        dropped("keep-in-manifest-only", policy("keep"))
            .edited(set_policy("null"))
            .always(action("delete")),
        dropped("keep-in-capitals", policy("Keep")).always(action("delete")),
        dropped("already-gone", plain())
            .deleted_by_hand()
            .always(action("none")),
        dropped("now-anothers", plain())
            .edited("metadata: {annotations: {meta.helm.sh/release-name: other}}")
            .always(action("delete").risk("take-ownership")),
        dropped("claim", claim()).always(action("delete").risk("delete-data")),
    ]
}
