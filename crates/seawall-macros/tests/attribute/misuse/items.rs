use seawall::{Rejection, resilient};

#[resilient("a")]
struct Client;

#[resilient("a")]
fn returns_nothing() {}

#[resilient("a")]
async fn not_a_result() -> u32 { 7 }

#[resilient("a")]
const fn constant() -> Result<(), Rejection> { Ok(()) }

#[resilient("a")]
async fn exclusive(_count: &mut u32) -> Result<(), Rejection> { Ok(()) }

#[resilient("a", fallback = Self::other)]
impl Client {}

#[resilient("a")]
impl Client {
    async fn exclusive(&mut self) -> Result<(), Rejection> { Ok(()) }

    fn by_hand(&self) -> impl Future<Output = Result<(), Rejection>> { async { Ok(()) } }

    #[resilient(skip, once)]
    fn undecided(&self) -> Result<(), Rejection> { Ok(()) }

    #[resilient(once)]
    #[resilient(cost = 2)]
    fn twice(&self) -> Result<(), Rejection> { Ok(()) }
}

#[async_trait::async_trait]
trait Service {
    async fn get(&self) -> Result<(), Rejection>;
}

#[async_trait::async_trait]
#[resilient("a")]
impl Service for Client {
    async fn get(&self) -> Result<(), Rejection> { Ok(()) }
}

fn main() {}
