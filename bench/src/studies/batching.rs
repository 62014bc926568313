//! Lookups by primary key in a real PostgreSQL, one by one and through a batcher.

#[path = "../../../crates/seawall-sql/tests/postgres/server.rs"]
mod server;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use seawall::{Batcher, Pipeline};
use tokio::task::JoinSet;
use tokio_postgres::{Client, NoTls, Statement};

use super::Study;
use crate::cases::VALID;
use crate::report::{Figure, verdict};

pub const STUDY: Study = Study {
    name: "batching",
    run,
};

const CALLERS: i32 = 256;
/// There are so many that callers hardly ever ask for the same one, so merging keys wins nothing.
const ROWS: i32 = 100_000;
const CONNECTIONS: usize = 4;
const ROUND: Duration = Duration::from_millis(500);
const ROUNDS: usize = 5;
const UP: &str = "the server answers";

struct Connection {
    client: Client,
    one: Statement,
    many: Statement,
}

/// Statements are prepared, and each connection pipelines them, which is the fastest way to send single ones.
struct Pool(Vec<Connection>, AtomicUsize);

impl Pool {
    async fn open(url: &str) -> Self {
        let table = format!(
            "CREATE TABLE users AS SELECT id, id::text AS name FROM generate_series(0, {ROWS}) AS id;
             ALTER TABLE users ADD PRIMARY KEY (id); ANALYZE users"
        );
        let mut connections = Vec::new();
        for _ in 0..CONNECTIONS {
            let (client, connection) = tokio_postgres::connect(url, NoTls).await.expect(UP);
            tokio::spawn(connection);
            if connections.is_empty() {
                client.batch_execute(&table).await.expect(UP);
            }
            let one = client
                .prepare("SELECT name FROM users WHERE id = $1")
                .await
                .expect(UP);
            let many = client
                .prepare("SELECT id, name FROM users WHERE id = ANY($1)")
                .await
                .expect(UP);
            connections.push(Connection { client, one, many });
        }
        Self(connections, AtomicUsize::new(0))
    }

    fn next(&self) -> &Connection {
        &self.0[self.1.fetch_add(1, Relaxed) % CONNECTIONS]
    }
}

fn run() -> Vec<Figure> {
    let server = server::Postgres::start();
    let runtime = tokio::runtime::Runtime::new().expect("a runtime can be built");
    let [single, batched] = runtime.block_on(compare(&server.url()));
    let figure = |subject, rate: f64, remark: String| Figure {
        case: STUDY.name,
        subject,
        threads: 2,
        ns: 1e9 / rate,
        allocations: 0.0,
        remark: format!("{rate:.0} lookups a second{remark}"),
    };
    let lead = batched / single;
    vec![
        figure("single, unguarded", single, String::new()),
        figure(
            "batched, guarded",
            batched,
            format!("; {lead:.1} times, target 5: {}", verdict(lead >= 5.0)),
        ),
    ]
}

/// The median rate of each way, from rounds that take turns.
async fn compare(url: &str) -> [f64; 2] {
    let (pool, database) = (Arc::new(Pool::open(url).await), Pipeline::standard("users"));
    let for_batches = Arc::clone(&pool);
    let load = move |ids: Vec<i32>| {
        let (pool, database) = (Arc::clone(&for_batches), database.clone());
        async move {
            let Connection { client, many, .. } = pool.next();
            let rows = database
                .run(async || client.query(many, &[&ids]).await)
                .await?;
            Ok(rows
                .into_iter()
                .map(|row| (row.get(0), Ok(row.get::<_, String>(1)))))
        }
    };
    let batcher = Batcher::builder()
        .build("users", tokio::spawn, load)
        .expect(VALID);
    let single = move |id: i32| {
        let pool = Arc::clone(&pool);
        async move {
            let Connection { client, one, .. } = pool.next();
            client.query_one(one, &[&id]).await.expect(UP).get(0)
        }
    };
    let batched = move |id| {
        let batcher = batcher.clone();
        async move { batcher.run(id).await.expect(UP).expect("the row is there") }
    };
    let mut rates = [Vec::new(), Vec::new()];
    for _ in 0..ROUNDS {
        rates[0].push(rate(single.clone()).await);
        rates[1].push(rate(batched.clone()).await);
    }
    rates.map(|mut rates| {
        rates.sort_by(f64::total_cmp);
        rates[ROUNDS / 2]
    })
}

/// Each caller makes its next lookup as soon as it has checked the last.
async fn rate<F: Future<Output = String> + Send>(
    look_up: impl Fn(i32) -> F + Clone + Send + 'static,
) -> f64 {
    let (start, mut callers) = (Instant::now(), JoinSet::new());
    for caller in 0..CALLERS {
        let look_up = look_up.clone();
        callers.spawn(async move {
            let (mut id, mut lookups) = (caller * 389, 0);
            while start.elapsed() < ROUND {
                id = (id + 7919) % ROWS;
                assert_eq!(look_up(id).await.parse(), Ok(id));
                lookups += 1;
            }
            lookups
        });
    }
    f64::from(callers.join_all().await.into_iter().sum::<u32>()) / start.elapsed().as_secs_f64()
}
