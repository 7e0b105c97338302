"""The endpoints that let an OpenAI client use a hosted agent as a model."""

from typing import Any

from django.conf import settings
from django.http import HttpRequest, HttpResponse, HttpResponseBase, JsonResponse
from rest_framework.request import Request
from uuid_utils.compat import uuid4

from hosted import rates
from hosted.chat import completions
from hosted.chat.calls import Call
from hosted.views import ANY_ORIGIN, STREAM_HEADERS, STREAM_TYPE, InboundView, event_stream_response
from plumbing import memory
from plumbing.database import in_bulk_thread
from plumbing.validation import quote, suggest
from protocol.chat import side_requests
from protocol.chat.replies import ChatError, Completion, error_body
from protocol.chat.requests import ChatRequest, read_request
from protocol.errors import Code, ProtocolError

TASK_HEADER = "X-Chat-Task"
RETRYABLE = (Code.RATE_LIMITED, Code.UNAVAILABLE, Code.INTERNAL_ERROR)


def not_found(request: HttpRequest) -> HttpResponse:
    message = "An agent's base URL is /openai/ACCOUNT/AGENT. It serves /chat/completions and /models."
    return JsonResponse(error_body(ChatError(Code.METHOD_NOT_FOUND, "unknown_url", message)), status=404)


class ChatView(InboundView[Call]):
    def new_call(self, request: HttpRequest, agent: str, body: bytes) -> Call:
        return Call(request, agent, body)

    def refusal(self, error: ProtocolError) -> HttpResponse:
        headers = {"X-Should-Retry": "true" if error.code in RETRYABLE else "false"}
        return JsonResponse(error_body(error), status=error.code.http, headers=headers)

    async def admit_for(self, request: Request, method: str) -> None:
        await self.admit(request)
        if request.method != method:
            raise ProtocolError(Code.METHOD_NOT_FOUND, f"This address takes only {method}.")

    def models(self) -> dict[str, str]:
        """The description of each model: the agent, and each skill if the caller has several to choose from."""
        call = self.call
        skills = call.principal.card_skills
        models = {call.agent: call.snapshot.spec.description}
        if len(skills) > 1:
            models |= {f"{call.agent}/{skill.id}": skill.description for skill in skills}
        return models

    def unknown_model(self, name: str) -> ChatError:
        message = f"There is no model {quote(name)}.{suggest(name, self.models())}"
        return ChatError(Code.AGENT_NOT_FOUND, "model_not_found", message, field="model")


class ModelsView(ChatView):
    async def respond(self, request: Request) -> HttpResponseBase:
        await self.admit_for(request, "GET")
        await rates.check(self.call.principal, self.call.address, "requests")
        models = {name: self._model(name, description) for name, description in self.models().items()}
        if not self.path:
            return JsonResponse({"object": "list", "data": list(models.values())}, headers=ANY_ORIGIN)
        if self.path not in models:
            raise self.unknown_model(self.path)
        return JsonResponse(models[self.path], headers=ANY_ORIGIN)

    def _model(self, name: str, description: str) -> dict[str, Any]:
        created = int(self.call.snapshot.agent.updated_at.timestamp())
        owner = self.call.account.slug
        return {"id": name, "object": "model", "created": created, "owned_by": owner, "description": description}


class CompletionsView(ChatView):
    async def respond(self, request: Request) -> HttpResponseBase:
        call = self.call
        await self.admit_for(request, "POST")
        arguments = (call.body, call.request.headers, settings.LIMIT_NESTING)
        is_large = len(call.body) > memory.SMALL
        chat = await in_bulk_thread(read_request, *arguments) if is_large else read_request(*arguments)
        # Each request stores a turn, so those that send no message are limited too.
        await rates.check(call.principal, call.address, "requests")

        side_answer = side_requests.answer_to(chat, call.request.headers.get(TASK_HEADER, "").strip())
        if side_answer is not None:
            return self._respond_with(chat, side_answer)
        reply = await completions.complete(call, chat, self._skill(chat.model))
        if isinstance(reply, bytes):
            call.forget_request()
            return HttpResponse(reply, "application/json", headers=ANY_ORIGIN)
        return event_stream_response(reply)

    def _skill(self, model: str) -> str | None:
        """Any other name means the agent itself, because some clients cannot change the model that they ask for."""
        agent = self.call.agent
        name = model.removeprefix(f"{agent}/")
        if model != agent and any(skill.id == name for skill in self.call.snapshot.card_skills):
            return name
        if name != model:
            raise self.unknown_model(model)
        return None

    def _respond_with(self, chat: ChatRequest, content: str) -> HttpResponse:
        completion = Completion(uuid4().hex, chat.model or self.call.agent)
        if not chat.stream:
            return HttpResponse(completion.whole(content), "application/json", headers=ANY_ORIGIN)
        frames = completion.opening() + completion.chunks(content) + completion.ending()
        return HttpResponse(frames, STREAM_TYPE, headers=STREAM_HEADERS)
