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
/// As many as sqlx's pool has by default. Such a pool lends each to one caller at a time.
const POOLED: usize = 10;
const ROUND: Duration = Duration::from_millis(500);
const ROUNDS: usize = 5;
const UP: &str = "the server answers";

struct Connection {
    client: Client,
    one: Statement,
    many: Statement,
    turn: tokio::sync::Mutex<()>,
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
        for _ in 0..POOLED {
            let (client, connection) = tokio_postgres::connect(url, NoTls).await.expect(UP);
            tokio::spawn(connection);
            // Otherwise the server plans a statement with an array again each time.
            let plans = client.batch_execute("SET plan_cache_mode = force_generic_plan");
            plans.await.expect(UP);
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
            connections.push(Connection {
                client,
                one,
                many,
                turn: Default::default(),
            });
        }
        Self(connections, AtomicUsize::new(0))
    }

    fn next(&self, among: usize) -> &Connection {
        &self.0[self.1.fetch_add(1, Relaxed) % among]
    }
}

fn run() -> Vec<Figure> {
    let server = server::Postgres::start();
    let runtime = tokio::runtime::Runtime::new().expect("a runtime can be built");
    let [pooled, single, batched] = runtime.block_on(compare(&server.url()));
    let figure = |subject, rate: f64, remark: String| Figure {
        case: STUDY.name,
        subject,
        threads: 2,
        ns: 1e9 / rate,
        allocations: 0.0,
        remark: format!("{rate:.0} lookups a second{remark}"),
    };
    let against = |rate: f64| {
        let lead = batched / rate;
        format!(
            "; batched is {lead:.1} times that, target 5: {}",
            verdict(lead >= 5.0)
        )
    };
    vec![
        figure("single, pooled", pooled, against(pooled)),
        figure("single, pipelined", single, against(single)),
        figure("batched, guarded", batched, String::new()),
    ]
}

/// The median rate of each way, from rounds that take turns.
async fn compare(url: &str) -> [f64; 3] {
    let (pool, database) = (Arc::new(Pool::open(url).await), Pipeline::standard("users"));
    let for_batches = Arc::clone(&pool);
    let load = move |ids: Vec<i32>| {
        let (pool, database) = (Arc::clone(&for_batches), database.clone());
        async move {
            let Connection { client, many, .. } = pool.next(CONNECTIONS);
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
    let for_turns = Arc::clone(&pool);
    let pooled = move |id: i32| {
        let pool = Arc::clone(&for_turns);
        async move {
            let Connection {
                client, one, turn, ..
            } = pool.next(POOLED);
            let _turn = turn.lock().await;
            client.query_one(one, &[&id]).await.expect(UP).get(0)
        }
    };
    let single = move |id: i32| {
        let pool = Arc::clone(&pool);
        async move {
            let Connection { client, one, .. } = pool.next(CONNECTIONS);
            client.query_one(one, &[&id]).await.expect(UP).get(0)
        }
    };
    let batched = move |id| {
        let batcher = batcher.clone();
        async move { batcher.run(id).await.expect(UP).expect("the row is there") }
    };
    let mut rates = [Vec::new(), Vec::new(), Vec::new()];
    for _ in 0..ROUNDS {
        rates[0].push(rate(pooled.clone()).await);
        rates[1].push(rate(single.clone()).await);
        rates[2].push(rate(batched.clone()).await);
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
