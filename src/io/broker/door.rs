//! Who may come in, and which topics they reach.

use std::future::ready;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use mqtt5::broker::{AuthProvider, AuthResult, StorageBackend};
use mqtt5::packet::connect::ConnectPacket;
use mqtt5::protocol::v5::reason_codes::ReasonCode;
use tokio::sync::Semaphore;

use super::server::Core;
use super::{Setup, StartError};
use crate::io::accounts::{self, Account, Accounts, FileVersion, Permissions};
use crate::io::mqtt::topic;

/// The wait before a wrong password is answered.
const PENALTY: Duration = Duration::from_secs(1);
/// Refusals are logged no more often than this.
const LOG_INTERVAL: Duration = Duration::from_secs(5);
/// A subscription is kept in several copies, for as long as its session.
const MAX_FILTER_BYTES: usize = 1024;

type Answer<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

#[derive(Clone, Copy, Debug)]
pub(super) enum Right {
    Publish,
    Subscribe,
}

pub(super) struct Door {
    file: PathBuf,
    prefix: String,
    core: OnceLock<Core>,
    /// One password is hashed at a time, so a crowd of logins takes one core and no more.
    hashing: Semaphore,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// With none, there has never been an accounts file, and the broker is on loopback only.
    accounts: Option<HashMap<String, Arc<Account>>>,
    version: Option<FileVersion>,
    /// Accounts that were changed or removed while their clients may be connected.
    revoked: HashSet<Option<String>>,
    last_logged: Option<Instant>,
}

impl Door {
    pub fn new(setup: &Setup) -> Result<Door, StartError> {
        let door = Door {
            file: setup.accounts_file.clone(),
            prefix: setup.prefix.clone(),
            core: OnceLock::new(),
            hashing: Semaphore::new(1),
            state: Mutex::default(),
        };
        door.refresh()?;
        let mut state = door.state();
        if let Some(address) = setup.settings.exposed()
            && state.accounts.as_ref().is_none_or(HashMap::is_empty)
        {
            return Err(StartError::NoAccounts(address));
        }
        if setup.settings.accounts.is_some() {
            state.accounts.get_or_insert_default();
        }
        state.revoked.clear();
        drop(state);
        let listen = setup.settings.listen;
        if !listen.ip().to_canonical().is_loopback() {
            tracing::warn!("passwords reach {listen} unencrypted; `tls_listen` offers TLS");
        }
        Ok(door)
    }

    pub fn attach(&self, core: &Core) {
        self.core.get_or_init(|| core.clone());
    }

    pub fn allows(&self, user: Option<&str>, right: Right, name: &str) -> bool {
        let state = self.state();
        let Some(accounts) = &state.accounts else { return true };
        user.and_then(|user| accounts.get(user)).is_some_and(|account| {
            let filters = match right {
                Right::Publish => &account.publish,
                Right::Subscribe => &account.subscribe,
            };
            filters.iter().any(|filter| topic::covers(filter, name))
        })
    }

    /// Disconnects the clients whose account has changed, so that they must log in again.
    pub async fn turn_out(&self, clients: impl FnOnce() -> Vec<(Arc<str>, Option<Arc<str>>)>) {
        self.refresh_or_log();
        let revoked = std::mem::take(&mut self.state().revoked);
        let Some(core) = self.core.get().filter(|_| !revoked.is_empty()) else { return };
        for (client, user) in clients() {
            if revoked.contains(&user.map(|user| user.to_string())) {
                core.router.disconnect_client(&client).await;
            }
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn refresh(&self) -> Result<(), accounts::Error> {
        let (version, mut state) = (FileVersion::of(&self.file)?, self.state());
        if std::mem::replace(&mut state.version, version) == version {
            return Ok(());
        }
        let accounts: HashMap<_, _> = (Accounts::load(&self.file)?.iter())
            .map(|(name, account)| {
                let Permissions { publish, subscribe } = account.permissions(&self.prefix);
                (name.to_string(), Arc::new(Account { publish, subscribe, ..account.clone() }))
            })
            .collect();
        match state.accounts.take() {
            None => drop(state.revoked.insert(None)),
            Some(earlier) => {
                let changed = earlier.into_iter().filter(|(name, a)| accounts.get(name) != Some(a));
                state.revoked.extend(changed.map(|(name, _)| Some(name)));
            }
        }
        state.accounts = Some(accounts);
        Ok(())
    }

    fn refresh_or_log(&self) {
        if let Err(error) = self.refresh() {
            self.state().accounts.get_or_insert_default();
            self.log(format_args!("the accounts stay as they were: {error}"));
        }
    }

    async fn knows(&self, user: &str, password: &[u8]) -> bool {
        let account = self.state().accounts.as_ref().and_then(|all| all.get(user).cloned());
        let (Some(account), password) = (account, password.to_vec()) else { return false };
        let _turn = self.hashing.acquire().await;
        let verdict = tokio::task::spawn_blocking(move || account.password.matches(&password));
        verdict.await.unwrap_or(false)
    }

    /// MQTT lets any client end the session of another by using its id. Here only its own account
    /// can, for as long as that account exists.
    async fn may_use_id(&self, user: &str, client: &str) -> bool {
        let Some(core) = self.core.get() else { return false };
        let Ok(Some(session)) = core.storage.get_session(client).await else { return true };
        let owner = session.user_id.unwrap_or_default();
        if owner == user {
            // mqtt5 would drop such a subscription, and still deliver what it has queued.
            let is_allowed = |filter: &String| self.allows(Some(user), Right::Subscribe, filter);
            if !session.subscriptions.keys().all(is_allowed) {
                core.end_session(client).await;
            }
            return true;
        }
        let abandoned = self.state().accounts.as_ref().is_some_and(|all| !all.contains_key(&owner));
        if abandoned {
            core.end_session(client).await;
        }
        abandoned
    }

    fn authorize(&self, user: Option<&str>, right: Right, name: &str) -> Answer<'static, bool> {
        let allowed = self.allows(user, right, name);
        if !allowed {
            let user = user.unwrap_or_default();
            self.log(format_args!(
                "the account {user:?} has no right to {right:?} {:?}",
                cut(name)
            ));
        }
        Box::pin(ready(allowed))
    }

    fn log(&self, message: std::fmt::Arguments) {
        let last_logged = &mut self.state().last_logged;
        if last_logged.is_none_or(|last| last.elapsed() >= LOG_INTERVAL) {
            *last_logged = Some(Instant::now());
            tracing::warn!("{message}");
        }
    }
}

impl AuthProvider for Door {
    fn authenticate<'a>(
        &'a self,
        connect: &'a ConnectPacket,
        from: SocketAddr,
    ) -> Answer<'a, mqtt5::Result<AuthResult>> {
        Box::pin(async move {
            self.refresh_or_log();
            if self.state().accounts.is_none() {
                return Ok(AuthResult::success());
            }
            let (user, client) =
                (connect.username.as_deref().unwrap_or_default(), &connect.client_id);
            if !self.knows(user, connect.password.as_deref().unwrap_or_default()).await {
                // Not the name: a password is easily typed in its place.
                self.log(format_args!("refused a login from {from}: wrong name or password"));
                tokio::time::sleep(PENALTY).await;
                return Ok(AuthResult::fail(ReasonCode::NotAuthorized));
            }
            if !self.may_use_id(user, client).await {
                self.log(format_args!(
                    "refused {user:?}: another account has the id {:?}",
                    cut(client)
                ));
                return Ok(AuthResult::fail(ReasonCode::ClientIdentifierNotValid));
            }
            Ok(AuthResult::success_with_user(user))
        })
    }

    fn authorize_publish<'a>(
        &'a self,
        _: &str,
        user: Option<&'a str>,
        name: &'a str,
    ) -> Answer<'a, bool> {
        self.authorize(user, Right::Publish, name)
    }

    fn authorize_subscribe<'a>(
        &'a self,
        _: &str,
        user: Option<&'a str>,
        name: &'a str,
    ) -> Answer<'a, bool> {
        if name.len() > MAX_FILTER_BYTES {
            self.log(format_args!("refused a filter of over {MAX_FILTER_BYTES} bytes"));
            return Box::pin(ready(false));
        }
        self.authorize(user, Right::Subscribe, name)
    }
}

fn cut(text: &str) -> &str {
    &text[..text.floor_char_boundary(200)]
}
