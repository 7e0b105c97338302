"""Small OpenAPI documents."""

import json

from dragoman.bundles.openapi.importer import Importer, OpenApiOptions

TEXT = {"type": "string"}
SHOP = """
openapi: 3.0.3
info: {title: Shop, version: 1.0}
servers: [{url: "https://shop.example.com/v1"}]
security: [{key: []}]
paths:
  /orders/{id}:
    parameters: [{name: id, in: path, required: true, schema: {type: string}}]
    get: {operationId: orders/get, summary: Show an order}
    delete: {summary: Cancel an order}
    options: {operationId: probe}
components:
  securitySchemes:
    key: {type: apiKey, in: header, name: X-Shop-Key}
"""


def document_of(operation, path="/things", method="post", **top):
    paths = {path: {method: {"operationId": "work"} | operation}}
    servers = [{"url": "https://shop.example.com"}]
    return {"openapi": "3.0.3", "info": {"title": "Shop"}, "servers": servers, "paths": paths} | top


def convert(document, **options):
    content = document if isinstance(document, str | bytes) else json.dumps(document)
    return Importer(content, OpenApiOptions(**options)).bundle()


def with_body(schema, media_type="application/json", required=True, **media):
    return {"requestBody": {"required": required, "content": {media_type: {"schema": schema} | media}}}


def record(**fields):
    return {"type": "object", "properties": fields}


def reference(name):
    return {"$ref": f"#/components/schemas/{name}"}
