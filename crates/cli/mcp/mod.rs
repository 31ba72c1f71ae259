//! `mcp`: the client library's calls as tools of the Model Context Protocol, on stdio.
//!
//! A cancelled call's future is only dropped, which stops no job.

mod change;
mod exec;
mod given;
mod observe;
mod reply;
mod step;
mod tool;
mod transport;
mod values;

use clap::Args;
use ptyhost_client::{Error, ErrorCode, Result, Spec};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, Implementation, JsonObject,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, ToolAnnotations,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::{Value, json};

use self::given::Given;
use self::reply::Reply;
use self::tool::{Tool, ToolContext};
use crate::args::options::SessionOptions;
use crate::context::Context;
use crate::exit_code::ExitCode;
use crate::output::listing;
use crate::output::print::ErrorJson;
use crate::output::stdout::StdoutWriter;

const INSTRUCTIONS: &str = "\
Shells and terminals that outlive this server. Use exec for commands that finish by themselves, with \
tty if they ask questions. Use start for servers and interactive programs. send with wait types and \
gives the response in one call; wait replaces every sleep. A timeout or a cancelled call never stops a \
job. A reply's `note` says what was left out and how to get it.";

#[derive(Args)]
pub struct Mcp {
    /// For every session that the tools make.
    #[command(flatten)]
    options: SessionOptions,
}

impl Mcp {
    pub async fn run(self, context: &Context) -> Result<ExitCode> {
        let defaults = self.options.apply(Spec::default(), context)?;
        let handler = Handler(ToolContext {
            client: context.client.clone(),
            defaults,
            directory: std::env::current_dir().ok(),
            given: Given::default(),
        });
        let stdout = StdoutWriter::open();
        let served = match handler.serve(transport::Stdio::open(&stdout)).await {
            Ok(service) => {
                service.waiting().await.map(drop).map_err(|error| Error::failed("serve", error))
            }
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(Error::failed("begin to serve", error)),
        };
        // A client that has gone needs no more replies.
        let _ = stdout.close().await;
        served.map(|()| 0)
    }
}

fn describe<T: Tool>() -> rmcp::model::Tool {
    let mut schema = (*rmcp::handler::server::common::schema_for_type::<T>()).clone();
    schema.remove("title");
    schema.remove("$schema");
    let arguments = schema.get_mut("properties").and_then(Value::as_object_mut);
    for argument in arguments.into_iter().flat_map(|all| all.values_mut()) {
        make_plain(argument);
    }
    let about = schema.remove("description").unwrap_or_default();
    let about = about.as_str().unwrap_or_default().replace('\n', " ");
    rmcp::model::Tool::new(T::NAME, about, schema)
        .with_annotations(ToolAnnotations::new().read_only(T::READ_ONLY))
}

/// Leaves an argument one type and no format, since Cursor and Gemini refuse any other schema.
fn make_plain(argument: &mut Value) {
    let Value::Object(schema) = argument else { return };
    schema.retain(|key, value| key != "format" && !value.is_null());
    if let Some(Value::Array(types)) = schema.get("type")
        && let Some(only) = types.iter().find(|name| *name != "null").cloned()
    {
        schema.insert("type".to_owned(), only);
    }
}

async fn call<T: Tool>(arguments: JsonObject, context: &ToolContext) -> Result<Reply> {
    let tool: T = serde_path_to_error::deserialize(Value::Object(arguments))
        .map_err(|error| Error::usage(format!("bad arguments for {}: {error}", T::NAME)))?;
    tool.call(context).await
}

macro_rules! tools {
    ($($tool:ty),+) => {
        fn describe_all() -> Vec<rmcp::model::Tool> {
            vec![$(describe::<$tool>()),+]
        }

        /// `None` if no tool has the name.
        async fn dispatch(name: &str, arguments: JsonObject, context: &ToolContext) -> Option<Result<Reply>> {
            match name {
                $(<$tool>::NAME => Some(Box::pin(call::<$tool>(arguments, context)).await),)+
                _ => None,
            }
        }
    };
}

tools!(
    exec::Exec,
    change::Start,
    step::Send,
    step::Wait,
    observe::Logs,
    observe::Commands,
    observe::Screen,
    observe::List,
    observe::Status,
    change::Kill
);

/// Answers an MCP client's requests.
struct Handler(ToolContext);

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("ptyhost", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> std::result::Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(describe_all()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> std::result::Result<CallToolResponse, ErrorData> {
        let arguments = request.arguments.unwrap_or_default();
        let typed = ["session", "like"].map(|key| arguments.get(key)?.as_str().map(str::to_owned));
        let work = dispatch(&request.name, arguments, &self.0);
        let cancelled =
            || Some(Err(ErrorCode::Failed.because("cannot finish: the call was cancelled")));
        match context.ct.run_until_cancelled(work).await.unwrap_or_else(cancelled) {
            Some(Ok(reply)) => Ok(CallToolResult::structured(reply.into()).into()),
            Some(Err(error)) => {
                let mut names = Vec::new();
                for name in typed.into_iter().flatten().filter(|_| error.code() != ErrorCode::Link)
                {
                    if let Ok(session) = self.0.find(&name).await {
                        names.push((session.id().clone(), name));
                    }
                }
                let reply = Reply::bounded(
                    &json!({ "error": ErrorJson::new(&error, &names) }),
                    "the rest repeats the call",
                );
                Ok(CallToolResult::structured_error(reply.into()).into())
            }
            None => {
                let name = listing::fit_width(&request.name, 100);
                Err(ErrorData::invalid_params(format!("no tool is named {name}"), None))
            }
        }
    }
}
