//! Merges what one Kubernetes version publishes into the table.
//!
//! OpenAPI does not show which fields are Go pointers (`zero`), and says nothing of the kinds that
//! the packages keep after the server has dropped them. So nothing is ever removed, and what had to
//! be assumed is listed for review.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use crate::Result;
use crate::table::{Field, Table};

/// What a person has to look at after a merge.
#[derive(Debug, Default)]
pub struct Review {
    pub new_scalars: BTreeSet<String>,
    pub unserved_kinds: BTreeSet<String>,
    pub patched_differently: BTreeSet<String>,
    pub declared_differently: BTreeSet<String>,
}

pub fn merge(table: &mut Table, published: &Table, minor: u32) -> Result<Review> {
    let oldest = table.kinds.values().map(|kind| kind.first).min();
    let newest = table.kinds.values().map(|kind| kind.last).max();
    let (oldest, newest) = oldest
        .zip(newest)
        .ok_or("the table has no kinds; restore it from git")?;
    if minor < oldest {
        return Err(format!(
            "the table begins at 1.{oldest}; name that version or a later one"
        ));
    }
    if minor.saturating_sub(newest) > 1 {
        return Err(format!(
            "the table ends at 1.{newest}; merge 1.{} first, so that `since` is right",
            newest + 1
        ));
    }

    let mut merge = Merge {
        table,
        published,
        minor,
        newest,
        review: Review::default(),
    };
    merge.kinds();
    if minor > newest {
        merge.extend_to_new_minor();
    }
    merge.types();
    Ok(merge.review)
}

struct Merge<'a> {
    table: &'a mut Table,
    published: &'a Table,
    minor: u32,
    /// The last minor version in the table before the merge.
    newest: u32,
    review: Review,
}

impl Merge<'_> {
    fn kinds(&mut self) {
        for (id, published) in &self.published.kinds {
            let kind = self
                .table
                .kinds
                .entry(id.clone())
                .or_insert_with(|| published.clone());
            (kind.first, kind.last) = (kind.first.min(self.minor), kind.last.max(self.minor));
        }
    }

    /// Assumes that the packages still have the kinds that are not served, as they do for years
    /// with beta kinds.
    fn extend_to_new_minor(&mut self) {
        let mut unserved = BTreeMap::<_, Vec<_>>::new();
        for ((api_version, name), kind) in self
            .table
            .kinds
            .iter_mut()
            .filter(|(_, kind)| kind.last == self.newest)
        {
            kind.last = self.minor;
            unserved.entry(api_version).or_default().push(name.as_str());
        }
        let lines = unserved
            .iter()
            .map(|(api_version, kinds)| format!("{api_version} {}", kinds.join(" ")));
        self.review.unserved_kinds.extend(lines);
        let [old_end, new_end] = [self.newest, self.minor].map(|minor| format!("to 1.{minor}."));
        self.table.header = self.table.header.replacen(&old_end, &new_end, 1);
    }

    /// Follows the table's shapes, so that a type which only an older version refers to stays out.
    fn types(&mut self) {
        let mut pending: Vec<_> = self
            .published
            .kinds
            .values()
            .map(|kind| kind.type_name.clone())
            .collect();
        let mut seen = BTreeSet::new();
        while let Some(name) = pending.pop() {
            let Some(published) = self
                .published
                .types
                .get(&name)
                .filter(|_| seen.insert(name.clone()))
            else {
                continue;
            };
            // The fields that a type is born with have no `since`.
            let since = self.table.types.contains_key(&name).then_some(self.minor);
            let mut fields = self.table.types.remove(&name).unwrap_or_default();
            for field in published {
                match fields.iter_mut().find(|known| known.name == field.name) {
                    Some(known) => self.update(&name, known, field),
                    None => fields.push(self.new_field(&name, field, since)),
                }
            }
            pending.extend(fields.iter().map(|field| field.element().to_owned()));
            self.table.types.insert(name, fields);
        }
    }

    /// The table has room for one declaration of a field, and holds the newest.
    fn update(&mut self, type_name: &str, known: &mut Field, published: &Field) {
        known.since = known.since.map(|since| since.min(self.minor));
        let keeps_zero = known.keeps_zero && published.has_zero_value();
        let declared = Field {
            keeps_zero,
            since: known.since,
            gated_before: known.gated_before,
            ..published.clone()
        };
        if self.minor >= self.newest {
            if declared.shape != known.shape && declared.has_zero_value() {
                self.review
                    .new_scalars
                    .insert(format!("{type_name} {declared}"));
            }
            *known = declared;
        } else if declared.patch_traits != known.patch_traits {
            self.review
                .patched_differently
                .insert(format!("{type_name} {known} was {declared}"));
        } else if declared != *known {
            self.review
                .declared_differently
                .insert(format!("{type_name} {known} was {declared}"));
        }
    }

    fn new_field(&mut self, type_name: &str, published: &Field, since: Option<u32>) -> Field {
        let mut field = Field {
            since,
            ..published.clone()
        };
        let is_type_meta = ["apiVersion", "kind"].contains(&field.name.as_str())
            && self
                .published
                .kinds
                .values()
                .any(|kind| kind.type_name == type_name);
        if field.has_zero_value() && !is_type_meta {
            field.keeps_zero = self.keeps_zero_in_another_version(type_name, &field);
            self.review
                .new_scalars
                .insert(format!("{type_name} {field}"));
        }
        field
    }

    /// A promoted type is usually a copy of its predecessor, which makes that a good guess.
    fn keeps_zero_in_another_version(&self, type_name: &str, field: &Field) -> bool {
        let versions = self
            .table
            .types
            .iter()
            .filter(|(name, _)| unversioned(name) == unversioned(type_name));
        let mut twins = versions
            .flat_map(|(_, fields)| fields)
            .filter(|twin| twin.name == field.name)
            .peekable();
        twins.peek().is_some() && twins.all(|twin| twin.keeps_zero)
    }
}

fn unversioned(type_name: &str) -> (Option<&str>, Option<&str>) {
    let mut segments = type_name.split('.');
    (segments.next(), segments.next_back())
}

impl fmt::Display for Review {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sections = [
            (
                &self.new_scalars,
                "Check in k8s.io/api's types.go that these have `zero` if and only if they are pointers",
            ),
            (
                &self.unserved_kinds,
                "These are not served. Lower LAST again for any that k8s.io/api's register.go lacks",
            ),
            (
                &self.patched_differently,
                "This older version patches these differently; the table was not changed",
            ),
            (
                &self.declared_differently,
                "This older version declares these differently; the table was not changed",
            ),
        ];
        for (lines, heading) in sections.into_iter().filter(|(lines, _)| !lines.is_empty()) {
            writeln!(out, "\n{heading}:")?;
            lines
                .iter()
                .try_for_each(|line| writeln!(out, "  {line}"))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TABLE: &str = "# From 1.21 to 1.35.
kind batch/v1beta1 Job batch.v1beta1.Job 21 35
kind policy/v1beta1 Gone policy.v1beta1.Gone 21 28
kind v1 Pod core.v1.Pod 21 35
batch.v1beta1.Job suspend:bool,zero image:string
core.v1.Pod priority:number,zero ports:[]number,merge os:string,since=30,gated=32
policy.v1beta1.Gone
";

    fn merged(minor: u32, kinds: &[&str], types: &str) -> (String, Review) {
        let kinds: String = kinds
            .iter()
            .map(|kind| format!("kind {kind} {minor} {minor}\n"))
            .collect();
        let mut table = Table::parse(TABLE).unwrap();
        let review = merge(&mut table, &Table::parse(&(kinds + types)).unwrap(), minor).unwrap();
        (table.to_string(), review)
    }

    fn pod_merged(minor: u32, types: &str) -> (String, Review) {
        merged(minor, &["v1 Pod core.v1.Pod"], types)
    }

    #[test]
    fn what_a_server_cannot_tell_is_kept() {
        let (table, review) = pod_merged(35, "core.v1.Pod os:string priority:number");
        assert_eq!((table.as_str(), review.to_string().as_str()), (TABLE, ""));
    }

    #[test]
    fn a_new_minor_dates_its_fields_and_extends_the_kinds_that_had_not_ended() {
        let (table, review) = pod_merged(
            36,
            "core.v1.Pod gate:core.v1.Gate user:bool\ncore.v1.Gate name:string",
        );
        let expected = "# From 1.21 to 1.36.
kind batch/v1beta1 Job batch.v1beta1.Job 21 36
kind policy/v1beta1 Gone policy.v1beta1.Gone 21 28
kind v1 Pod core.v1.Pod 21 36
batch.v1beta1.Job suspend:bool,zero image:string
core.v1.Gate name:string
core.v1.Pod priority:number,zero ports:[]number,merge os:string,since=30,gated=32 gate:core.v1.Gate,since=36 user:bool,since=36
policy.v1beta1.Gone
";
        assert_eq!(table, expected);
        assert_eq!(
            Vec::from_iter(review.new_scalars),
            ["core.v1.Gate name:string", "core.v1.Pod user:bool,since=36"]
        );
        assert_eq!(Vec::from_iter(review.unserved_kinds), ["batch/v1beta1 Job"]);
    }

    #[test]
    fn a_promoted_kind_takes_zero_from_its_predecessor() {
        let (table, review) = merged(
            36,
            &["batch/v1 Job batch.v1.Job"],
            "batch.v1.Job image:string kind:string suspend:bool",
        );
        assert!(
            table.contains("kind batch/v1 Job batch.v1.Job 36 36\n"),
            "{table}"
        );
        assert!(
            table.contains("batch.v1.Job image:string kind:string suspend:bool,zero\n"),
            "{table}"
        );
        assert_eq!(
            Vec::from_iter(review.new_scalars),
            [
                "batch.v1.Job image:string",
                "batch.v1.Job suspend:bool,zero"
            ]
        );
    }

    #[test]
    fn only_the_newest_version_redeclares_a_field() {
        let published = "core.v1.Pod ports:[]number,set priority:core.v1.Rank\ncore.v1.Rank";
        let (table, _) = pod_merged(35, published);
        assert!(
            table.contains("core.v1.Pod priority:core.v1.Rank ports:[]number,set os:"),
            "{table}"
        );

        let (table, review) = pod_merged(34, published);
        assert_eq!(table, TABLE);
        let [patched, declared] =
            [review.patched_differently, review.declared_differently].map(Vec::from_iter);
        assert_eq!(
            patched,
            ["core.v1.Pod ports:[]number,merge was ports:[]number,set"]
        );
        assert_eq!(
            declared,
            ["core.v1.Pod priority:number,zero was priority:core.v1.Rank"]
        );
    }

    #[test]
    fn an_older_version_that_has_a_field_lowers_its_since() {
        assert_eq!(
            pod_merged(29, "core.v1.Pod os:string").0,
            TABLE.replace("since=30", "since=29")
        );
    }

    #[test]
    fn a_version_that_would_leave_a_gap_is_refused() {
        let refusal =
            |minor| merge(&mut Table::parse(TABLE).unwrap(), &Table::default(), minor).unwrap_err();
        assert!(refusal(37).contains("merge 1.36 first"));
        assert!(refusal(20).contains("begins at 1.21"));
    }
}
