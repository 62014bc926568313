//! Eight tellers move money between the same few accounts, and then the balances are read in a batch.
//!
//! It takes the URL of a PostgreSQL database, in which it makes and drops the table `seawall_accounts`.

use anyhow::Context;
use futures_util::future::try_join_all;
use seawall::{Batcher, Error, Pipeline};
use seawall_sql::{classify, commit, transaction};
use sqlx::PgPool;

const ACCOUNTS: i32 = 4;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let url = std::env::args()
        .nth(1)
        .context("usage: transfers postgres://…")?;
    let (pool, database) = (PgPool::connect(&url).await?, Pipeline::standard("bank"));
    let accounts = "CREATE TABLE seawall_accounts AS SELECT id, 1000 AS balance FROM generate_series(0, 3) AS id";
    sqlx::raw_sql(accounts).execute(&pool).await?;
    let result = do_business(&database, &pool).await;
    sqlx::raw_sql("DROP TABLE seawall_accounts")
        .execute(&pool)
        .await?;
    result
}

async fn do_business(database: &Pipeline, pool: &PgPool) -> anyhow::Result<()> {
    let teller = async |number: i32| {
        for _ in 0..25 {
            transfer(
                database,
                pool,
                number % ACCOUNTS,
                (number + 1) % ACCOUNTS,
                number + 1,
            )
            .await?;
        }
        anyhow::Ok(())
    };
    try_join_all((0..8).map(teller)).await?;
    let retries = database.retry().map_or(0, |retry| retry.metrics().retries);
    println!(
        "{} transfers were committed, after {retries} conflicts.",
        database.metrics().succeeded
    );

    let (database, pool) = (database.clone(), pool.clone());
    let balances = Batcher::builder().build("balances", tokio::spawn, move |ids| {
        read_balances(database.clone(), pool.clone(), ids)
    })?;
    let each = try_join_all((0..ACCOUNTS).map(|id| balances.run(id))).await?;
    let (total, queries) = (
        each.into_iter().flatten().sum::<i32>(),
        balances.metrics().batches,
    );
    println!("The {ACCOUNTS} accounts hold {total}. Queries for that: {queries}.");
    Ok(())
}

/// Conflicts and deadlocks are retried. A commit that may have been made never is.
async fn transfer(
    database: &Pipeline,
    pool: &PgPool,
    from: i32,
    to: i32,
    amount: i32,
) -> Result<(), Error<sqlx::Error>> {
    transaction(database.prepare(async |_| {
        let mut tx = pool
            .begin_with("BEGIN ISOLATION LEVEL SERIALIZABLE")
            .await?;
        // Taking the rows in one order spares the wait that it takes to find a deadlock.
        let mut changes = [(from, -amount), (to, amount)];
        changes.sort();
        for (id, change) in changes {
            let update =
                sqlx::query("UPDATE seawall_accounts SET balance = balance + $2 WHERE id = $1");
            update.bind(id).bind(change).execute(&mut *tx).await?;
        }
        commit(tx.commit(), ()).await
    }))
    .await
}

async fn read_balances(
    database: Pipeline,
    pool: PgPool,
    ids: Vec<i32>,
) -> Result<Vec<(i32, sqlx::Result<i32>)>, Error<sqlx::Error>> {
    let select = "SELECT id, balance FROM seawall_accounts WHERE id = ANY($1)";
    let read = database.prepare(|_| sqlx::query_as(select).bind(&ids).fetch_all(&pool));
    let rows: Vec<(i32, i32)> = read.classify(classify).repeatable(true).run().await?;
    Ok(rows
        .into_iter()
        .map(|(id, balance)| (id, Ok(balance)))
        .collect())
}
