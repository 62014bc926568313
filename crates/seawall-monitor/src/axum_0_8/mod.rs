//! The routes, for axum 0.8.

mod actuator;
mod dashboard;
mod outbox;
mod reply;
mod stream;

use std::fmt;
use std::sync::Arc;

use axum::Router;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use subtle::ConstantTimeEq;

use crate::{Monitor, Route};

pub use dashboard::fleet_router;

const BASE: &str = "/actuator";

type Authorise = Arc<dyn Fn(&Parts) -> bool + Send + Sync>;

/// The routes under `/actuator` that an application exposes. It converts into a [`Router`].
///
/// Anyone who can reach them can read them, so put them on an internal port or behind your own
/// middleware. Nobody can change a breaker's state until
/// [`allow_changes_with_token`](Self::allow_changes_with_token) or
/// [`allow_changes_if`](Self::allow_changes_if) says who may.
///
/// ```
/// use axum::Router;
/// use seawall_monitor::axum_0_8::Routes;
/// use seawall_monitor::{Monitor, Route};
///
/// let monitor = Monitor::new(&seawall::Registry::standard());
/// let public: Router = Routes::only(&monitor, [Route::Health]).into();
/// # let token = "from a secret store";
/// let internal: Router = Routes::all(&monitor).allow_changes_with_token(token).into();
/// ```
#[derive(Clone)]
#[must_use = "routes do nothing until they are merged into a router"]
pub struct Routes {
    monitor: Monitor,
    exposed: Vec<Route>,
    authorise: Option<Authorise>,
    dashboard_at_root: bool,
}

impl Routes {
    /// Every route over a [`Monitor`], or over a [`Registry`](seawall::Registry) with the default settings.
    pub fn all(monitor: impl Into<Monitor>) -> Self {
        Self::only(monitor, Route::ALL.iter().copied())
    }

    /// Only these routes. The others are not found.
    pub fn only(monitor: impl Into<Monitor>, routes: impl IntoIterator<Item = Route>) -> Self {
        Self {
            monitor: monitor.into(),
            exposed: routes.into_iter().collect(),
            authorise: None,
            dashboard_at_root: false,
        }
    }

    /// Lets requests with `Authorization: Bearer <token>` change a breaker's state. Reading needs no
    /// token.
    ///
    /// Space around the token is dropped, as a file ends in a newline. An empty one admits nobody.
    pub fn allow_changes_with_token(self, token: &str) -> Self {
        let token = token.trim().to_owned();
        self.allow_changes_if(move |request| {
            let header = request.headers.get(AUTHORIZATION);
            let offered =
                header.and_then(|value| str::from_utf8(value.as_bytes()).ok()?.split_once(' '));
            offered.is_some_and(|(scheme, offered)| {
                scheme.eq_ignore_ascii_case("bearer")
                    && !token.is_empty()
                    && offered.trim().as_bytes().ct_eq(token.as_bytes()).into()
            })
        })
    }

    /// Lets the requests that `is_allowed` accepts change a breaker's state. It sees their headers,
    /// and whatever your middleware has put in their extensions. It replaces any token.
    pub fn allow_changes_if(
        mut self,
        is_allowed: impl Fn(&Parts) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.authorise = Some(Arc::new(is_allowed));
        self
    }

    /// Also serves the dashboard, if it is exposed, at `/`.
    pub fn dashboard_at_root(mut self) -> Self {
        self.dashboard_at_root = true;
        self
    }

    fn exposes(&self, route: Route) -> bool {
        self.exposed.contains(&route)
    }
}

/// With the dashboard exposed, this starts the thread that samples the pipelines once a second. It
/// ends with the monitor.
impl<S: Clone + Send + Sync + 'static> From<Routes> for Router<S> {
    fn from(routes: Routes) -> Self {
        let mut router = actuator::router(&routes).merge(stream::router(&routes));
        if routes.exposes(Route::Dashboard) {
            router = router.merge(dashboard::router(&routes));
        }
        router.with_state(routes.monitor)
    }
}

impl fmt::Debug for Routes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut routes = f.debug_struct("Routes");
        routes
            .field("exposed", &self.exposed)
            .finish_non_exhaustive()
    }
}

fn path(route: Route, rest: &str) -> String {
    format!("{BASE}/{route}{rest}")
}
