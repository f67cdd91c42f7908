//! One object's part in a triple: what each chart says of it, and what a person does to it in
//! between.

use fastrand::Rng;
use serde_json::{Value, json};

use super::shapes::Shape;
use crate::support::{Id, Sandbox, settled};

pub struct Story {
    pub id: Id,
    pub old: Option<Value>,
    pub new: Option<Value>,
    /// Made by hand before the upgrade brings it.
    pub stray: Option<Value>,
    /// Without one, nobody edits the object.
    shape: Option<Shape>,
}

impl Story {
    pub fn draw(shape: &Shape, name: &str, namespace: &str, random: &mut Rng) -> Story {
        let mut old = shape.draw(name, random);
        if random.u8(..10) == 0 {
            old["metadata"]["annotations"]["helm.sh/resource-policy"] = "keep".into();
        }
        let mut new = old.clone();
        (0..random.u8(..3)).for_each(|_| shape.mutate(&mut new, random));
        let id = Id::of(&old, namespace);
        let (old, new, stray) = match random.u8(..16) {
            0 => (None, Some(new), None),
            1 => (None, Some(new), Some(old)),
            2 | 3 => (Some(old), None, None),
            _ => (Some(old), Some(new), None),
        };
        Story {
            id,
            old,
            new,
            stray,
            shape: Some(shape.clone()),
        }
    }

    pub fn unedited(namespace: &str, old: Option<Value>, new: Option<Value>) -> Story {
        let id = Id::of(old.as_ref().or(new.as_ref()).unwrap(), namespace);
        Story {
            id,
            old,
            new,
            stray: None,
            shape: None,
        }
    }

    pub fn is_ever_a_hook(&self) -> bool {
        self.old
            .iter()
            .chain(&self.new)
            .any(|object| object["metadata"]["annotations"]["helm.sh/hook"].is_string())
    }

    pub fn has_pods(&self) -> bool {
        self.id.kind == "StatefulSet"
            && self
                .old
                .iter()
                .chain(&self.new)
                .any(|object| object["spec"]["replicas"] != 0)
    }

    /// What a revision between the two charts says of it.
    pub fn interim(&self, random: &mut Rng) -> Option<Value> {
        let mut object = if random.bool() {
            self.old.clone()
        } else {
            self.new.clone()
        }?;
        if let Some(shape) = self.shape.as_ref().filter(|_| random.bool()) {
            shape.mutate(&mut object, random);
        }
        Some(object)
    }

    /// Does to the live object what a person might, and says what that was. The server may refuse
    /// it.
    pub fn meddle(&self, sandbox: &Sandbox, random: &mut Rng) -> Value {
        let Some(shape) = &self.shape else {
            return Value::Null;
        };
        let path = sandbox.api.path(&self.id);
        if let Some(stray) = &self.stray {
            let path = format!(
                "{}?fieldManager=kubectl-create",
                path.rsplit_once('/').unwrap().0
            );
            return match sandbox
                .api
                .request("POST", &path, Some(("application/json", stray)))
            {
                (201, _) => json!({"created": stray}),
                // A failed revision has made it, or another Service has its node port.
                (409 | 422, _) => Value::Null,
                (status, answer) => panic!("creating {}: {status} {answer}", self.id),
            };
        }
        let Some(mut edited) = sandbox.api.find(&self.id) else {
            return Value::Null;
        };
        match random.u8(..16) {
            0 => {
                sandbox.api.delete(&self.id);
                return "deleted".into();
            }
            1..6 => return Value::Null,
            _ => (0..random.u8(1..3)).for_each(|_| shape.mutate(&mut edited, random)),
        }
        let path = format!("{path}?fieldManager=kubectl-edit");
        match sandbox
            .api
            .request("PUT", &path, Some(("application/json", &edited)))
        {
            (200, answer) => json!({"edited": settled(&answer, false)}),
            (400 | 422, _) => Value::Null,
            // A controller wrote the status meanwhile.
            (409, _) => self.meddle(sandbox, random),
            (status, answer) => panic!("editing {}: {status} {answer}", self.id),
        }
    }
}
