"""Reads requests and writes replies strictly by a WSDL's schema, so that stray traffic fails."""

import io
from dataclasses import dataclass
from functools import cache
from xml.etree import ElementTree
from xml.sax.saxutils import escape, quoteattr

from tests.standins import polarion_wsdl

XSD = "{http://www.w3.org/2001/XMLSchema}"
XSI = "http://www.w3.org/2001/XMLSchema-instance"
SOAP = "http://schemas.xmlsoap.org/soap/envelope/"
SIMPLE = {"boolean": lambda text: {"true": True, "false": False}[text], "int": int, "float": float}


class Violation(Exception):
    """A message that the WSDL does not allow."""


@dataclass(frozen=True)
class Typed:
    """A value with an `xsi:type`."""

    kind: str
    value: object


@dataclass(frozen=True)
class Field:
    name: str
    namespace: str
    kind: str
    required: bool
    many: bool


def _local(name):
    return name.rpartition("}")[2].rpartition(":")[2]


class Schema:
    """Objects are dicts, with attributes under `_name`. A type that only wraps a list is that list."""

    def __init__(self, wsdl):
        self.types, self.spaces, bases = {}, {}, {}
        for schema in ElementTree.fromstring(wsdl).iter(f"{XSD}schema"):
            namespace = schema.get("targetNamespace")
            for declared in schema.findall("*[@name]"):
                name = declared.get("name")
                self.spaces[name] = namespace
                if declared.tag != f"{XSD}simpleType":
                    self.types[name] = [
                        self._field(each, namespace) for each in declared.findall(f".//{XSD}element")
                    ]
                if (extension := declared.find(f".//{XSD}extension")) is not None:
                    bases[name] = _local(extension.get("base"))
        for name, base in bases.items():
            self.types[name] = self.types.get(base, []) + self.types[name]

    @staticmethod
    def _field(element, namespace):
        kind = _local(element.get("type", "anyType"))
        required = element.get("minOccurs") != "0"
        return Field(element.get("name"), namespace, kind, required, element.get("maxOccurs") == "unbounded")

    def _wraps_list(self, kind):
        return len(self.types[kind]) == 1 and self.types[kind][0].many and kind[0].isupper()

    def request(self, body):
        """The session id, the operation and its arguments."""
        prefixes = {}
        try:
            events = ElementTree.iterparse(io.BytesIO(body), ("start-ns", "start"))
            for event, found in events:
                if event == "start-ns":
                    prefixes[found[0]] = found[1]
                elif stated := found.get(f"{{{XSI}}}type"):
                    prefix, _, name = stated.rpartition(":")
                    if prefixes.get(prefix) != self.spaces.get(name, XSD[1:-1]):
                        raise Violation(f"xsi:type {stated} is in the wrong namespace")
        except ElementTree.ParseError as error:
            raise Violation(f"not XML: {error}") from None
        call = events.root.find(f"{{{SOAP}}}Body/*")
        operation = _local(call.tag)
        if call.tag != f"{{{self.spaces.get(operation)}}}{operation}":
            raise Violation(f"no operation {call.tag}")
        return (
            events.root.findtext(f"{{{SOAP}}}Header/{{*}}sessionID"),
            operation,
            self._members(call, operation),
        )

    def _members(self, element, kind):
        children, value = list(element), {}
        for field in self.types[kind]:
            found = []
            while children and children[0].tag == f"{{{field.namespace}}}{field.name}":
                found.append(self._read(children.pop(0), field.kind))
            if (field.required and not found) or (len(found) > 1 and not field.many):
                raise Violation(f"{kind}.{field.name} occurs {len(found)} times")
            if found:
                value[field.name] = found if field.many else found[0]
        if children:
            raise Violation(f"{kind} does not allow {children[0].tag} there")
        return value

    def _read(self, element, kind):
        if element.get(f"{{{XSI}}}nil") == "true":
            return None
        if kind == "anyType":
            if not (stated := element.get(f"{{{XSI}}}type")):
                raise Violation("a value of any type lacks xsi:type")
            return Typed(_local(stated), self._read(element, _local(stated)))
        if kind not in self.types:
            return SIMPLE.get(kind, str)(element.text or "")
        value = self._members(element, kind)
        if self._wraps_list(kind):
            return next(iter(value.values()), [])
        return value | ({"_uri": element.get("uri")} if element.get("uri") else {})

    def reply(self, operation, result, session=None):
        name = f"{operation}Response"
        content = self._write(Field(name, self.spaces[name], name, True, False), self._returned(name, result))
        header = f'<sessionID xmlns="http://ws.polarion.com/session">{session}</sessionID>' if session else ""
        return envelope(content, header)

    def _returned(self, name, result):
        return {field.name: result for field in self.types[name]}

    def _write(self, field, value):
        kind, attributes = field.kind, f' xmlns="{field.namespace}"'
        if isinstance(value, Typed):
            kind, value = value.kind, value.value
            attributes += f' xmlns:t="{self.spaces.get(kind, XSD[1:-1])}" xsi:type="t:{kind}"'
        if value is None:
            return f'<{field.name}{attributes} xsi:nil="true"/>'
        if kind not in self.types:
            text = str(value).lower() if isinstance(value, bool) else escape(str(value), {"\r": "&#13;"})
            return f"<{field.name}{attributes}>{text}</{field.name}>"
        if isinstance(value, list):
            value = {self.types[kind][0].name: value}
        if unknown := {key for key in value if key[0] != "_"} - {member.name for member in self.types[kind]}:
            raise Violation(f"{kind} has no {unknown}")
        attributes += "".join(f" {key[1:]}={quoteattr(each)}" for key, each in value.items() if key[0] == "_")
        content = "".join(
            self._write(member, each)
            for member in self.types[kind]
            if member.name in value
            for each in (value[member.name] if member.many else [value[member.name]])
        )
        return f"<{field.name}{attributes}>{content}</{field.name}>"


@cache
def schema(service, real):
    return Schema(polarion_wsdl.document(service, real))


def envelope(content, header=""):
    return (
        f'<?xml version="1.0" encoding="UTF-8"?><s:Envelope xmlns:s="{SOAP}" xmlns:xsi="{XSI}">'
        f"<s:Header>{header}</s:Header><s:Body>{content}</s:Body></s:Envelope>"
    ).encode()


def fault(text):
    return envelope(
        f"<s:Fault><faultcode>s:Server</faultcode><faultstring>{escape(text)}</faultstring></s:Fault>"
    )
