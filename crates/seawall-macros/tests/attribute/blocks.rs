use seawall::{Error, Pipeline, resilient};

use crate::support::*;

type ShopResult<T> = Result<T, Trouble>;
type Answer = Result<u32, Trouble>;

struct Shop {
    pipeline: Pipeline,
    service: Flaky,
}

fn shop() -> Shop {
    Shop::new(2).unwrap()
}

#[resilient(pipeline = self.pipeline)]
impl Shop {
    fn new(failures: u32) -> ShopResult<Self> {
        let (pipeline, service) = (retrying(), Flaky::failing(failures));
        Ok(Self { pipeline, service })
    }

    fn stock(&self) -> Result<u32, Trouble> {
        self.service.ask()
    }

    async fn price(&self) -> ShopResult<u32> {
        self.service.ask()
    }

    fn calls(&self) -> u32 {
        self.service.calls()
    }

    #[resilient(skip)]
    fn ping(&self) -> Result<u32, Trouble> {
        self.service.ask()
    }

    #[resilient]
    fn aliased(&self) -> Answer {
        self.service.ask()
    }

    #[seawall::resilient(pipeline = RETRYING)]
    fn elsewhere(service: &Flaky) -> Answer {
        service.ask()
    }

    #[resilient(fallback = Self::back_order)]
    fn order(&self) -> ShopResult<u32> {
        Err(Trouble::Down)
    }

    fn back_order(&self, _: Error<Trouble>) -> ShopResult<u32> {
        self.service.ask()
    }
}

#[test]
fn attribute_guards_a_whole_impl() {
    assert_eq!(shop().stock(), Ok(3));
    assert_eq!(block_on(shop().price()), Ok(3));
    let shop = shop();
    assert_eq!((shop.ping(), shop.calls()), (Err(Trouble::Down), 1));
    assert_eq!(shop.pipeline.metrics().failed, 0);
}

#[test]
fn any_function_in_the_block_can_opt_in_and_choose_another_pipeline() {
    assert_eq!(
        (shop().aliased(), Shop::elsewhere(&Flaky::failing(2))),
        (Ok(3), Ok(3))
    );
}

#[test]
fn a_fallback_in_the_block_is_not_guarded() {
    let shop = shop();
    assert_eq!((shop.order(), shop.calls()), (Err(Trouble::Down), 1));
}

#[test]
fn the_methods_of_a_trait_can_be_guarded() {
    trait Native {
        async fn native(&self) -> Answer;
    }

    #[async_trait::async_trait]
    trait Boxed {
        async fn boxed(&self, label: String) -> ShopResult<String>;
    }

    #[resilient(pipeline = self.pipeline, once)]
    impl Native for Shop {
        #[resilient(cost = 2)]
        async fn native(&self) -> Answer {
            self.service.ask()
        }
    }

    #[resilient(pipeline = self.pipeline)]
    #[async_trait::async_trait]
    impl Boxed for Shop {
        async fn boxed(&self, label: String) -> ShopResult<String> {
            Ok(label + &self.service.ask()?.to_string())
        }
    }

    assert_eq!(block_on(shop().native()), Err(Trouble::Down));
    assert_eq!(block_on(shop().boxed("call ".into())).unwrap(), "call 3");
}
