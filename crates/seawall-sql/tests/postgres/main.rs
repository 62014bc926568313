//! Both drivers against a real PostgreSQL, watched from its side.

mod relay;
mod server;

use std::time::Duration;

use seawall::{
    BreakerState, Error, Pipeline, PipelineSettings, Reason, Retry, StopReason, Timeout,
};
use seawall_sql::{classify, commit, transaction, verdict};
use sqlx::{Connection, PgConnection, PgPool};
use tokio::task::JoinSet;
use tokio_postgres::{Client, IsolationLevel, NoTls};

use relay::Break;
use server::Postgres;

const INCREMENT: &str = "UPDATE counter SET value = value + 1 WHERE id = 1";

#[derive(Debug, thiserror::Error)]
enum ShopError {
    #[error(transparent)]
    Sqlx(#[from] sqlx::Error),
    #[error(transparent)]
    Postgres(#[from] tokio_postgres::Error),
    #[error("sold out")]
    SoldOut,
}

async fn with_counter() -> Postgres {
    let server = Postgres::start();
    let setup = "CREATE TABLE counter (id int PRIMARY KEY, value int); INSERT INTO counter VALUES (1, 0), (2, 0)";
    connect(server.port)
        .await
        .batch_execute(setup)
        .await
        .unwrap();
    server
}

async fn connect(port: u16) -> Client {
    let (client, connection) = tokio_postgres::connect(&server::url(port), NoTls)
        .await
        .unwrap();
    tokio::spawn(connection);
    client
}

fn pool(port: u16) -> PgPool {
    PgPool::connect_lazy(&server::url(port)).unwrap()
}

async fn count(server: &Postgres) -> i32 {
    let client = connect(server.port).await;
    client
        .query_one("SELECT value FROM counter WHERE id = 1", &[])
        .await
        .unwrap()
        .get(0)
}

async fn increment_with_sqlx(database: &Pipeline, pool: &PgPool) -> Result<(), Error<sqlx::Error>> {
    transaction(database.prepare(async |_| {
        let mut tx = pool
            .begin_with("BEGIN ISOLATION LEVEL SERIALIZABLE")
            .await?;
        sqlx::raw_sql(INCREMENT).execute(&mut *tx).await?;
        commit(tx.commit(), ()).await
    }))
    .await
}

async fn increment_with_client(
    database: &Pipeline,
    client: &mut Client,
) -> Result<(), Error<tokio_postgres::Error>> {
    transaction(database.prepare_mut(client, async |mut client, _| {
        let tx = client
            .build_transaction()
            .isolation_level(IsolationLevel::Serializable)
            .start()
            .await?;
        tx.batch_execute(INCREMENT).await?;
        commit(tx.commit(), ()).await
    }))
    .await
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn conflicting_transactions_all_commit_once() {
    let server = with_counter().await;
    let (database, mut writers) = (Pipeline::standard("shop"), JoinSet::new());
    for writer in 0..8 {
        let (database, pool, mut client) = (
            database.clone(),
            pool(server.port),
            connect(server.port).await,
        );
        writers.spawn(async move {
            for _ in 0..50 {
                match writer % 2 {
                    0 => increment_with_sqlx(&database, &pool).await.unwrap(),
                    _ => increment_with_client(&database, &mut client).await.unwrap(),
                }
            }
        });
    }
    writers.join_all().await;

    assert_eq!(count(&server).await, 400);
    let (retry, breaker) = (
        database.retry().unwrap(),
        database.circuit_breaker().unwrap().metrics(),
    );
    assert!(
        retry.metrics().retries > 0,
        "the writers should have collided"
    );
    assert_eq!(retry.budget().unwrap().metrics().granted, 0);
    assert_eq!((breaker.state, breaker.failed), (BreakerState::Closed, 0));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_conflict_at_the_commit_is_retried() {
    let server = with_counter().await;
    let (database, mut client, rival) = (
        Pipeline::standard("shop"),
        connect(server.port).await,
        connect(server.port).await,
    );
    let rival = &rival;
    let attempts = transaction(
        database.prepare_mut(&mut client, async |mut client, attempt| {
            let tx = client
                .build_transaction()
                .isolation_level(IsolationLevel::Serializable)
                .start()
                .await?;
            tx.batch_execute(&format!("SELECT * FROM counter WHERE id = 2; {INCREMENT}"))
                .await
                .unwrap();
            if attempt.number() == 1 {
                // Each has read what the other writes, which shows only when the second commits.
                let skew = "BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT * FROM counter WHERE id = 1;
                        UPDATE counter SET value = 9 WHERE id = 2; COMMIT";
                rival.batch_execute(skew).await.unwrap();
            }
            commit(tx.commit(), attempt.number()).await
        }),
    );
    assert_eq!((attempts.await.unwrap(), count(&server).await), (2, 1));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_deadlock_is_retried() {
    let server = with_counter().await;
    let (database, pool) = (Pipeline::standard("shop"), pool(server.port));
    let update_both = async |first: i32, second: i32| {
        transaction(database.prepare(async |_| {
            let mut tx = pool.begin().await?;
            for id in [first, second] {
                sqlx::query("UPDATE counter SET value = value + 1 WHERE id = $1")
                    .bind(id)
                    .execute(&mut *tx)
                    .await?;
                tokio::time::sleep(Duration::from_millis(500)).await;
            }
            commit(tx.commit(), ()).await
        }))
        .await
    };
    tokio::try_join!(update_both(1, 2), update_both(2, 1)).unwrap();
    assert_eq!(count(&server).await, 2);
    assert!(database.retry().unwrap().metrics().retries > 0);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_callers_own_mistakes_are_neither_retried_nor_counted() {
    let server = with_counter().await;
    let (database, pool, client) = (
        Pipeline::standard("shop"),
        pool(server.port),
        connect(server.port).await,
    );
    for sql in [
        "INSERT INTO counter VALUES (1, 0)",
        "SELEKT 1",
        "SELECT 1 / 0",
    ]
    .repeat(10)
    {
        let with_sqlx =
            database.prepare(async |_| Ok(sqlx::raw_sql(sql).execute(&pool).await.map(drop)?));
        let with_client = database.prepare(async |_| Ok(client.batch_execute(sql).await?));
        let results: [Result<(), Error<ShopError>>; 2] = [
            with_sqlx.classify(classify).run().await,
            with_client.classify(classify).run().await,
        ];
        for error in results.map(Result::unwrap_err) {
            assert_eq!(
                (error.attempts(), error.may_have_taken_effect()),
                (1, false),
                "{error:#}"
            );
        }
    }
    let unsendable = database.prepare(|_| client.batch_execute("SELECT '\0'"));
    assert_eq!(
        unsendable
            .classify(classify)
            .run()
            .await
            .unwrap_err()
            .attempts(),
        1
    );
    let sold_out = transaction(database.prepare(async |_| {
        let mut tx = pool.begin().await?;
        if sqlx::raw_sql(INCREMENT)
            .execute(&mut *tx)
            .await?
            .rows_affected()
            == 1
        {
            return Err(ShopError::SoldOut);
        }
        Ok(commit(tx.commit(), ()).await?)
    }));
    let sold_out = sold_out.await.unwrap_err();
    assert_eq!(
        (sold_out.attempts(), sold_out.may_have_taken_effect()),
        (1, false)
    );

    let breaker = database.circuit_breaker().unwrap().metrics();
    assert_eq!(
        (breaker.failed, breaker.ignored, count(&server).await),
        (0, 62, 0)
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_commit_of_unknown_outcome_is_not_repeated() {
    let server = with_counter().await;
    let (database, checkout) = (Pipeline::standard("shop"), Pipeline::standard("checkout"));
    let cut = || relay::start(server.port, "COMMIT", Break::Close);

    let error = increment_with_sqlx(&database, &pool(cut().await))
        .await
        .unwrap_err();
    assert_eq!((error.attempts(), error.may_have_taken_effect()), (1, true));
    assert_eq!(error.stop_reason(), Some(StopReason::NotRepeatable));
    assert_eq!(count(&server).await, 1);

    let error = increment_with_client(&database, &mut connect(cut().await).await)
        .await
        .unwrap_err();
    assert_eq!((error.attempts(), error.may_have_taken_effect()), (1, true));
    assert_eq!(count(&server).await, 2);

    let pool = pool(cut().await);
    let error = checkout
        .run(|| increment_with_sqlx(&database, &pool))
        .await
        .unwrap_err();
    assert_eq!((error.attempts(), count(&server).await), (1, 3));
    assert_eq!(database.circuit_breaker().unwrap().metrics().failed, 3);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_commit_that_times_out_is_not_repeated_although_timeouts_are_listed() {
    let server = with_counter().await;
    let stages = PipelineSettings::default()
        .stage(Retry::builder().retry_on(Reason::TimedOut))
        .stage(Timeout::builder().duration(Duration::from_secs(2)));
    let pool = pool(relay::start(server.port, "COMMIT", Break::Hang).await);

    let error = increment_with_sqlx(&stages.build("shop").unwrap(), &pool)
        .await
        .unwrap_err();
    assert_eq!(
        (error.reason(), error.attempts()),
        (Some(Reason::TimedOut), 1)
    );
    assert_eq!(count(&server).await, 1);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_connection_that_is_lost_before_the_commit_is_retried() {
    let server = with_counter().await;
    let database = Pipeline::standard("shop");
    let pool = pool(relay::start(server.port, "UPDATE", Break::Close).await);

    increment_with_sqlx(&database, &pool).await.unwrap();
    assert_eq!(count(&server).await, 1);
    assert_eq!(database.circuit_breaker().unwrap().metrics().failed, 1);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_lone_statement_in_doubt_is_repeated_only_if_the_call_says_so() {
    let server = with_counter().await;
    let database = Pipeline::standard("shop");

    let writes = pool(relay::start(server.port, "UPDATE", Break::Close).await);
    let write =
        database.prepare(async |_| anyhow::Ok(sqlx::raw_sql(INCREMENT).execute(&writes).await?));
    let error = write.classify(classify).run().await.unwrap_err();
    assert_eq!((error.attempts(), error.may_have_taken_effect()), (1, true));
    assert_eq!(count(&server).await, 1);

    let reads = pool(relay::start(server.port, "FROM counter", Break::Close).await);
    let read = database.prepare(|_| {
        sqlx::query_scalar::<_, i64>("SELECT count(*) FROM counter").fetch_one(&reads)
    });
    assert_eq!(
        read.classify(classify)
            .repeatable(true)
            .run()
            .await
            .unwrap(),
        2
    );
    assert_eq!(database.retry().unwrap().metrics().retries, 1);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_server_that_is_down_is_retried_and_nothing_has_taken_effect() {
    let url = Postgres::start().url();
    let database = Pipeline::standard("shop");

    let with_sqlx =
        database.prepare(async |_| anyhow::Ok(PgConnection::connect(&url).await.map(drop)?));
    let with_client = database
        .prepare(async |_| anyhow::Ok(tokio_postgres::connect(&url, NoTls).await.map(drop)?));
    for result in [
        with_sqlx.classify(classify).run().await,
        with_client.classify(classify).run().await,
    ] {
        let error = result.unwrap_err();
        assert_eq!(
            (error.attempts(), error.may_have_taken_effect()),
            (3, false)
        );
    }
}

#[test]
fn each_sqlstate_is_retried_counted_and_trusted_by_its_class() {
    // Retried, a failure, and may have taken effect.
    for (codes, expected) in [
        ("40001 40P01", (true, false, false)),
        (
            "23505 23503 42601 42501 22012 28P01 55P03 40002 P0001",
            (false, false, false),
        ),
        ("08001 08004 57P03 53300 53100 25006", (true, true, false)),
        ("57014", (false, true, false)),
        (
            "08006 08007 08S01 40003 57P01 57P02 25P03 58030 XX000",
            (true, true, true),
        ),
        ("HY000 5 2067 400011 4é01", (false, false, true)),
    ] {
        for code in codes.split(' ') {
            let it = verdict(code);
            assert_eq!(
                (
                    it.is_retryable(),
                    it.is_failure(),
                    it.may_have_taken_effect()
                ),
                expected,
                "{code}"
            );
        }
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_statement_that_has_succeeded_is_not_repeated_by_a_call_around_it() {
    let server = with_counter().await;
    let (pool, database, checkout) = (
        pool(server.port),
        Pipeline::standard("shop"),
        Pipeline::standard("checkout"),
    );
    let steps = checkout.run(async || -> anyhow::Result<()> {
        database
            .prepare(|_| sqlx::raw_sql(INCREMENT).execute(&pool))
            .classify(classify)
            .run()
            .await?;
        Err(ShopError::SoldOut.into())
    });
    assert_eq!(
        steps.await.unwrap_err().stop_reason(),
        Some(StopReason::NotRepeatable)
    );
    assert_eq!(count(&server).await, 1);
}
