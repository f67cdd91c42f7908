//! Records that are kept in PostgreSQL. See `pkg/storage/driver/sql.go` in Helm.
//!
//! A row is given the shape of a storage object, so that all other code treats the drivers alike.
//! Unlike Helm, this never creates the tables.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::{Map, Value, json};
use tokio::sync::Mutex;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Row};

use super::connection_string::{ConnectionString, VARIABLE};
use crate::consent::Approved;
use crate::k8s::object::{label, text_at};
use crate::release::{Entry, SQL_ROW, SYSTEM_LABELS};
use crate::util::error::{Error, Result};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);

/// Whether the table exists, and whether row security hides all of it from this role.
const STATE: &str = "SELECT t IS NOT NULL, coalesce(row_security_active(t), false) \
    AND NOT EXISTS (SELECT FROM pg_policy WHERE polrelid = t) FROM to_regclass('releases_v1') t";
const COLUMNS: &str = "key, namespace, name, version, status, createdat, \
    (SELECT json_object_agg(l.key, l.value)::text FROM custom_labels_v1 l \
    WHERE l.releasekey = r.key AND l.releasenamespace = r.namespace)";
const NOW: &str = "extract(epoch FROM now())::integer";
/// Helm takes no lock, so a write holds only while the row is as it was read.
const UNCHANGED: &str = "key = $1 AND namespace = $2 AND body = $3 AND status = $4";

/// The database that Helm's variables name. It is connected to at its first use.
#[derive(Clone)]
pub struct Database(Arc<Mutex<Option<Arc<Client>>>>);

impl Database {
    pub fn of_helm() -> Self {
        static SHARED: LazyLock<Database> = LazyLock::new(|| Database(Arc::default()));
        SHARED.clone()
    }

    pub async fn entries(&self, namespace: Option<&str>, name: Option<&str>) -> Result<Vec<Entry>> {
        if !self.has_tables().await? {
            return Ok(Vec::new());
        }
        let query = format!(
            "SELECT {COLUMNS}, '' FROM releases_v1 r \
             WHERE owner = 'helm' AND namespace = coalesce($1, namespace) AND name = coalesce($2, name)"
        );
        let rows = self.ask(&query, &[namespace, name]).await?;
        let objects = rows
            .iter()
            .map(storage_object)
            .collect::<Result<Vec<_>>>()?;
        Ok(objects.iter().filter_map(Entry::from_metadata).collect())
    }

    pub async fn find(&self, namespace: &str, key: &str) -> Result<Option<Value>> {
        let query =
            format!("SELECT {COLUMNS}, body FROM releases_v1 r WHERE key = $1 AND namespace = $2");
        let rows = self.ask(&query, &[Some(key), Some(namespace)]).await?;
        rows.first().map(storage_object).transpose()
    }

    /// Creates, changes or deletes one record, with its labels, in one statement. Null stands for
    /// no record. False if the row is no longer `before`.
    pub async fn write_approved<Plan>(
        &self,
        before: &Value,
        after: &Value,
        _: &Approved<Plan>,
    ) -> Result<bool> {
        let rows = if before.is_null() {
            let query = format!(
                "WITH made AS (INSERT INTO releases_v1 (key, namespace, body, status, name, version, type, owner, createdat) \
                 VALUES ($1, $2, $3, $4, $5, $6::integer, 'helm.sh/release.v1', 'helm', {NOW}) ON CONFLICT DO NOTHING RETURNING key, namespace), \
                 labelled AS (INSERT INTO custom_labels_v1 SELECT made.key, made.namespace, l.key, l.value FROM made, json_each_text($7::json) l) \
                 SELECT key FROM made"
            );
            let mut labels = after["metadata"]["labels"]
                .as_object()
                .cloned()
                .unwrap_or_default();
            labels.retain(|name, _| !SYSTEM_LABELS.contains(&name.as_str()));
            let labels = Value::Object(labels).to_string();
            let rest = [label(after, "name"), label(after, "version"), Some(&labels)];
            self.ask(&query, &[&columns(after)[..], &rest].concat())
                .await?
        } else if after.is_null() {
            let query = format!(
                "WITH gone AS (DELETE FROM releases_v1 WHERE {UNCHANGED} RETURNING key, namespace), \
                 unlabelled AS (DELETE FROM custom_labels_v1 USING gone WHERE releasekey = gone.key AND releasenamespace = gone.namespace) \
                 SELECT key FROM gone"
            );
            self.ask(&query, &columns(before)).await?
        } else {
            let query = format!(
                "UPDATE releases_v1 SET body = $5, status = $6, modifiedat = {NOW} WHERE {UNCHANGED} RETURNING key"
            );
            self.ask(
                &query,
                &[&columns(before)[..], &columns(after)[2..]].concat(),
            )
            .await?
        };
        Ok(!rows.is_empty())
    }

    async fn has_tables(&self) -> Result<bool> {
        let rows = self.ask(STATE, &[]).await?;
        let is_so = |column: usize| rows.iter().any(|row| row.try_get(column).unwrap_or(false));
        if is_so(1) {
            return Err(Error::cluster("row security hides Helm's tables from this database role")
                .hint("Connect as the role that Helm uses, or add a policy that lets this one read releases_v1 and custom_labels_v1."));
        }
        Ok(is_so(0))
    }

    async fn ask(&self, query: &str, parameters: &[Option<&str>]) -> Result<Vec<Row>> {
        let typed: Vec<_> = parameters
            .iter()
            .map(|it| (it as &(dyn ToSql + Sync), Type::TEXT))
            .collect();
        let started = Instant::now();
        let answer = async {
            self.client()
                .await?
                .query_typed(query, &typed)
                .await
                .map_err(failure)
        };
        let Ok(answer) = tokio::time::timeout(ANSWER_TIMEOUT, answer).await else {
            // The next question gets a new connection.
            self.0.lock().await.take();
            return Err(Error::cluster(format!(
                "the database did not answer within {ANSWER_TIMEOUT:?}"
            ))
            .hint(format!("Check {VARIABLE}, and that the database is up.")));
        };
        tracing::debug!(
            "{query}: {:?} rows in {:?}",
            answer.as_ref().map(Vec::len).ok(),
            started.elapsed()
        );
        answer
    }

    async fn client(&self) -> Result<Arc<Client>> {
        let mut shared = self.0.lock().await;
        if let Some(client) = shared.as_ref().filter(|it| !it.is_closed()) {
            return Ok(client.clone());
        }
        let string =
            ConnectionString::read(|name| std::env::var(name).ok().filter(|it| !it.is_empty()))?;
        let (client, connection) = string.config()?.connect(string.tls()?).await.map_err(|error| {
            failure(error)
                .context(format!("cannot connect to the database at {}", string.address()))
                .hint(format!("Check {VARIABLE}. As in Helm, TLS is required unless it says sslmode=disable."))
        })?;
        tokio::spawn(connection);
        Ok(shared.insert(Arc::new(client)).clone())
    }
}

/// The parameters of [`UNCHANGED`].
fn columns(stored: &Value) -> [Option<&str>; 4] {
    [
        "/metadata/name",
        "/metadata/namespace",
        "/data/release",
        "/metadata/labels/status",
    ]
    .map(|it| text_at(stored, it))
}

fn storage_object(row: &Row) -> Result<Value> {
    let text = |column: usize| {
        row.try_get::<_, Option<&str>>(column)
            .map(Option::unwrap_or_default)
            .map_err(failure)
    };
    let number = |column: usize| row.try_get::<_, i32>(column).map_err(failure);
    let mut labels: Map<String, Value> = serde_json::from_str(text(6)?).unwrap_or_default();
    let system = [
        ("owner", "helm"),
        ("name", text(2)?),
        ("version", &number(3)?.to_string()),
        ("status", text(4)?),
    ];
    labels.extend(system.map(|(name, value)| (name.to_owned(), value.into())));
    let created = Timestamp::from_second(number(5)?.into())
        .unwrap_or_default()
        .to_string();
    Ok(json!({
        "kind": SQL_ROW,
        // Nothing but its age tells a row from an earlier one of the same key.
        "metadata": {"name": text(0)?, "namespace": text(1)?, "labels": labels, "creationTimestamp": created, "uid": created},
        "data": {"release": text(7)?},
    }))
}

/// Without the server's detail, which may quote a row.
fn failure(error: tokio_postgres::Error) -> Error {
    Error::cluster(
        match (error.as_db_error(), std::error::Error::source(&error)) {
            (Some(refusal), _) => refusal.message().to_owned(),
            (None, Some(cause)) => format!("{error}: {cause}"),
            (None, None) => error.to_string(),
        },
    )
}
