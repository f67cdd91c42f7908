//! Changes to a record. Whatever they don't name keeps its JSON text.

use std::sync::Arc;

use serde_json::Value;

use super::raw::RawObject;
use super::{Hook, Record, Status, codec};
use crate::util::error::Result;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum HookEdit {
    Keep,
    Rewrite {
        kind: String,
        manifest: String,
    },
    /// Helm fails on a hook with an empty manifest, so the whole entry goes.
    Remove,
}

impl Record {
    pub fn to_json(&self) -> String {
        serde_json::to_string(&self.fields).expect("raw JSON can always be written")
    }

    /// A copy of the Secret or ConfigMap that holds this record instead. Fails when it would be too
    /// large.
    pub fn to_storage(&self, object: &Value) -> Result<Value> {
        codec::pack(&self.to_json(), object)
    }

    pub fn set_manifest(&mut self, manifest: String) {
        Arc::make_mut(&mut self.fields).set("manifest", &manifest);
        self.manifest = manifest.into();
    }

    /// Changes the body only. The storage object has a `status` label too.
    pub fn set_status(&mut self, status: Status, description: &str) {
        self.info.set("status", status.name());
        self.info.set("description", description);
        Arc::make_mut(&mut self.fields).set("info", &self.info);
        self.status = status;
    }

    /// Takes one edit for each hook, in order.
    pub fn edit_hooks(&mut self, edits: Vec<HookEdit>) {
        if edits.iter().all(|edit| *edit == HookEdit::Keep) {
            return;
        }
        let edited = self
            .paired_hooks()
            .zip(edits)
            .filter_map(|(hook, edit)| match edit {
                HookEdit::Keep => Some(hook),
                HookEdit::Rewrite { kind, manifest } => Some(rewritten(hook, kind, manifest)),
                HookEdit::Remove => None,
            });
        self.set_hooks(edited.collect());
    }

    /// Takes back [`Self::edit_hooks`]. What Helm has noted since about the hooks' runs is kept.
    pub fn restore_hooks(&mut self, original: &Self) {
        let mut current = self.paired_hooks().peekable();
        let restored = original.paired_hooks().map(|(old, mut fields)| {
            let is_same = |(hook, _): &(Hook, RawObject)| {
                (&hook.name, &hook.path, &hook.events) == (&old.name, &old.path, &old.events)
            };
            if let Some(last_run) = current
                .next_if(is_same)
                .as_ref()
                .and_then(|(_, now)| now.raw("last_run"))
            {
                fields.set("last_run", last_run);
            }
            (old, fields)
        });
        self.set_hooks(restored.collect());
    }

    fn paired_hooks(&self) -> impl Iterator<Item = (Hook, RawObject)> + use<> {
        self.hooks.clone().into_iter().zip(self.raw_hooks())
    }

    fn set_hooks(&mut self, hooks: Vec<(Hook, RawObject)>) {
        let fields: Vec<RawObject>;
        (self.hooks, fields) = hooks.into_iter().unzip();
        Arc::make_mut(&mut self.fields).set("hooks", &fields);
    }
}

fn rewritten(
    (hook, mut fields): (Hook, RawObject),
    kind: String,
    manifest: String,
) -> (Hook, RawObject) {
    fields.set("kind", &kind);
    fields.set("manifest", &manifest);
    (
        Hook {
            kind,
            manifest,
            ..hook
        },
        fields,
    )
}
