//! Works out a change of ownership, without writing anything.
//!
//! Each lists its writes so that the command finds what is left to do after any one of them: the
//! old release's last record, from which it starts, is the last thing to change.

mod draft;
mod forget;
mod holder;
mod moving;
mod rename;
mod undo;

pub use self::draft::Draft;
use self::holder::Holder;
pub use self::undo::undo;
use crate::clients::cluster::Cluster;
use crate::clients::storage::Store;
use crate::k8s::api::ObjectPattern;
use crate::release::History;
use crate::repair::ownership::Action;
use crate::util::error::Result;

pub enum Request<'a> {
    /// `to` is a release, which may be `NAMESPACE/NAME`.
    Move {
        objects: &'a [ObjectPattern],
        to: &'a str,
    },
    Rename(&'a str),
    Forget,
}

pub async fn draft(
    cluster: &Cluster,
    store: &Store,
    history: History,
    request: &Request<'_>,
) -> Result<Draft> {
    let (action, to) = match request {
        Request::Move { to, .. } => (Action::Move, Some(*to)),
        Request::Rename(name) => (Action::Rename, Some(*name)),
        Request::Forget => (Action::Forget, None),
    };
    let holder = Holder::read(cluster, store, history).await?;
    let mut draft = Draft::new(action, holder.party(), to);
    draft.warnings.extend(holder.flux_warning());
    match request {
        Request::Move { objects, to } => {
            moving::add(&mut draft, cluster, &holder, objects, to).await?
        }
        Request::Rename(name) => rename::add(&mut draft, cluster, &holder, name).await?,
        Request::Forget => forget::add(&mut draft, cluster, &holder).await?,
    }
    draft.records = holder
        .revisions
        .into_iter()
        .filter_map(|it| it.record.ok())
        .collect();
    Ok(draft)
}
