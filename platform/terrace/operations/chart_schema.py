"""The shape of the chart's values, from which values.schema.json is generated. values.yaml says what they mean."""

from typing import Any

from terrace.mirror.sources import ENGINE_SOURCE, PROVIDER_SOURCE

Shape = dict[str, Any]


def closed(*required: str, **fields: Shape) -> Shape:
    shape = {"type": "object", "additionalProperties": False, "properties": fields}
    return {**shape, "required": list(required)} if required else shape


def list_of(item: Shape) -> Shape:
    return {"type": "array", "items": item}


def map_of(value: Shape) -> Shape:
    return {"type": "object", "additionalProperties": value}


def one_of(*values: str) -> Shape:
    return {"enum": list(values)}


def text_like(pattern: str) -> Shape:
    return {"type": "string", "pattern": f"^({pattern})$"}


def when_enabled_is(value: bool, shape: Shape, **needs: Shape) -> Shape:
    return {**shape, "if": {"properties": {"enabled": {"const": value}}}, "then": {"properties": needs}}


def ref(name: str) -> Shape:
    return {"$ref": f"#/definitions/{name}"}


TEXT, FLAG, OBJECT, GIVEN = {"type": "string"}, {"type": "boolean"}, {"type": "object"}, {"minLength": 1}
POSITIVE, LABELS = {"type": "integer", "minimum": 1}, map_of(TEXT)
NAME = text_like("[a-z0-9]([-a-z0-9.]*[a-z0-9])?|")
QUANTITY = {"type": ["string", "number"], "pattern": r"^[0-9.]+([numkMGTPE]|[KMGTPE]i)?$"}
AMOUNTS = {**map_of(QUANTITY), "propertyNames": {"pattern": "^(cpu|memory|ephemeral-storage|hugepages-.+|.+/.+)$"}}
RULES = closed(requiredDuringSchedulingIgnoredDuringExecution={}, preferredDuringSchedulingIgnoredDuringExecution={})
DEFINITIONS = {
    "image": closed(
        "repository",
        repository={**TEXT, **GIVEN},
        tag=TEXT,
        pullPolicy=one_of("Always", "IfNotPresent", "Never"),
    ),
    "resources": closed(requests=AMOUNTS, limits=AMOUNTS),
    "tolerations": list_of(
        closed(
            key=TEXT,
            operator=one_of("Equal", "Exists"),
            value=TEXT,
            effect=one_of("", "NoSchedule", "PreferNoSchedule", "NoExecute"),
            tolerationSeconds={"type": "integer"},
        )
    ),
    "affinity": closed(nodeAffinity=RULES, podAffinity=RULES, podAntiAffinity=RULES),
}
PLACEMENT = {name: ref(name) for name in ("resources", "tolerations", "affinity")}
PLACEMENT |= {"nodeSelector": LABELS, "priorityClassName": NAME}
POD = {**PLACEMENT, "podAnnotations": LABELS, "podLabels": LABELS}
ISSUER = text_like(r"https://[^?#\s]+|http://(localhost|127\.0\.0\.1)[^?#\s]*|")
INGRESS = when_enabled_is(
    True, closed(enabled=FLAG, host=NAME, className=NAME, annotations=LABELS, tlsSecretName=NAME), host=GIVEN
)
NUMBERS = (
    "sweepSeconds workerThreads databasePoolSize databaseWaitSeconds maxSpecBytes maxValueBytes maxVariables "
    "maxRequestBytes maxBundleBytes maxStateBytes maxPlanChanges maxLogBytes maxStartSeconds maxPhaseSeconds "
    "maxMirrorBytes lockWaitSeconds cancelGraceSeconds keepStateVersions "
    "maxPolicySeconds maxPolicyMemoryBytes maxPolicyPlanBytes policyProcesses"
)
ALERT = {"enabled": FLAG, "for": text_like("[0-9]+[smhd]"), "severity": {**TEXT, **GIVEN}}
THRESHOLD = {"type": "integer", "minimum": 0}
ALERTS = closed(
    **dict.fromkeys(["TerraceDown", "TerraceDatabaseDown", "TerraceRedisDown"], closed(**ALERT)),
    **dict.fromkeys(["TerraceResyncStalled", "TerracePlanWaiting"], closed(**ALERT, aboveSeconds=THRESHOLD)),
    **dict.fromkeys(
        ["TerraceWorkspacesFailing", "TerraceWorkspacesDrifted", "TerraceOutputsUndelivered", "TerraceQueueLong"],
        closed(**ALERT, above=THRESHOLD),
    ),
)
# Here 0 has a meaning.
MAY_BE_ZERO = "keepLogDays keepBundleDays keepStateDays gitPollSeconds tokenRequestsPerMinute"


def _store(**fields: Shape) -> Shape:
    shape = closed(enabled=FLAG, external=closed(existingSecret=NAME, key=TEXT), image=ref("image"), **POD, **fields)
    # An external store that is named but not used would put the data in the bundled one, unnoticed.
    named, unnamed = ({"external": {"properties": {"existingSecret": rule}}} for rule in (GIVEN, {"maxLength": 0}))
    return {**when_enabled_is(False, shape, **named), "else": {"properties": unnamed}}


def _sign_on() -> Shape:
    shape = closed(
        issuer=ISSUER,
        clientSecret=closed(existingSecret=NAME, key=TEXT),
        scopes=list_of(text_like(r"[^\s,]+")),
        roleSeconds=POSITIVE,
        **dict.fromkeys(("clientId", "usernameClaim", "groupsClaim", "label", "adminGroup"), TEXT),
    )
    return {**shape, "if": {"properties": {"issuer": GIVEN}}, "then": {"properties": {"clientId": GIVEN}}}


def _smtp() -> Shape:
    shape = closed(
        host=text_like("[-A-Za-z0-9_.]*|[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:]*"),
        port={"type": ["integer", "string"], "minimum": 1, "maximum": 65535, "pattern": "^auto$"},
        security=one_of("starttls", "tls", "none"),
        username=TEXT,
        password=closed(existingSecret=NAME, key=TEXT),
        **{"from": text_like(".+@.+|")},
    )
    login = {"password": {"properties": {"existingSecret": GIVEN}}, "security": one_of("starttls", "tls")}
    needs = {"host": {"from": GIVEN}, "username": login}
    rules = [{"if": {"properties": {name: GIVEN}}, "then": {"properties": then}} for name, then in needs.items()]
    return {**shape, "allOf": rules}


def values_schema() -> Shape:
    process, proxy = closed(replicas={"type": "integer", "minimum": 0}, **POD), text_like("(https?|socks5h?)://.+|")
    parent = closed("name", **dict.fromkeys(("group", "kind", "namespace", "name", "sectionName"), TEXT), port=POSITIVE)
    values = closed(
        image=ref("image"),
        imagePullSecrets=list_of(closed("name", name={**NAME, **GIVEN})),
        nameOverride=NAME,
        fullnameOverride=NAME,
        publicUrl=text_like(r"https?://[^/\s]+/?|"),
        allowedHosts=list_of(TEXT),
        existingSecret=NAME,
        runnerTLS=closed(existingSecret=NAME),
        openShift={"enum": ["auto", True, False]},
        web=process,
        worker=process,
        controller=process,
        runner=closed(image=ref("image"), **PLACEMENT),
        postgresql=_store(storage=closed(size=QUANTITY, className=NAME)),
        redis=_store(),
        login=closed(
            password=FLAG,
            failuresPerUser=POSITIVE,
            failuresPerAddress=POSITIVE,
            windowSeconds=POSITIVE,
            trustedProxies={"type": ["integer", "string"], "minimum": 0, "pattern": "^auto$"},
        ),
        oidc=_sign_on(),
        privateCA=closed(configMap=NAME, key=TEXT),
        proxy=closed(http=proxy, https=proxy, noProxy=list_of(TEXT), existingSecret=NAME),
        knownHosts=TEXT,
        outboundAllow=list_of(text_like(r"\*|[-A-Za-z0-9_.*]*[A-Za-z][-A-Za-z0-9_.*]*|[0-9a-fA-F.:]+(/[0-9]{1,3})?")),
        smtp=_smtp(),
        mirror=closed(
            terraformSources=list_of(text_like(ENGINE_SOURCE)),
            tofuSources=list_of(text_like(ENGINE_SOURCE)),
            providerHosts=list_of(text_like("[-a-z0-9.]+")),
            providerSources=list_of(text_like(PROVIDER_SOURCE)),
            offlineClaim=NAME,
            cacheClaim=NAME,
        ),
        service=closed(
            type=one_of("ClusterIP", "NodePort", "LoadBalancer"),
            port={**POSITIVE, "maximum": 65535},
            annotations=LABELS,
        ),
        ingress=INGRESS,
        identity=closed(issuer=ISSUER, tokenSeconds={"type": "integer", "minimum": 60}, ingress=INGRESS),
        httpRoute=when_enabled_is(
            True,
            closed(
                enabled=FLAG,
                host=NAME,
                parentRefs=list_of(parent),
                annotations=LABELS,
                timeout=text_like("([0-9]{1,5}(h|m|s|ms)){0,4}"),
            ),
            host=GIVEN,
            parentRefs={"minItems": 1},
        ),
        serviceMonitor=closed(enabled=FLAG, interval=text_like("([0-9]+[smh])+"), labels=LABELS),
        metricsSelector=TEXT,
        prometheusRule=closed(enabled=FLAG, labels=LABELS, alertLabels=LABELS, alerts=ALERTS),
        grafanaDashboard=closed(enabled=FLAG, labels=LABELS, annotations=LABELS),
        podDisruptionBudget=closed(enabled=FLAG),
        networkPolicy=closed(
            enabled=FLAG, metricsFrom=list_of(closed(podSelector=OBJECT, namespaceSelector=OBJECT, ipBlock=OBJECT))
        ),
        admissionPolicy=closed(enabled=FLAG),
        restartConsumers=closed(enabled=FLAG),
        crds=closed(install=FLAG),
        settings=closed(
            logLevel=one_of("DEBUG", "INFO", "WARNING", "ERROR"),
            logFormat=one_of("json", "text"),
            **dict.fromkeys(NUMBERS.split(), POSITIVE),
            **{name: {**POSITIVE, "minimum": 0} for name in MAY_BE_ZERO.split()},
        ),
        # Helm passes these two to a chart that is a dependency of another.
        **{"global": OBJECT, "enabled": FLAG},
    )
    return {"$schema": "http://json-schema.org/draft-07/schema#", **values, "definitions": DEFINITIONS}
