import {Sensitive} from '../../model/sensitive.js'
import type {Endpoint, ExecPlugin} from '../endpoint.js'

export interface LentContext {
  readonly name: string
  readonly namespace?: string
  /** A user of another file in `KUBECONFIG`, in place of the endpoint's. */
  readonly user?: string
}

function execEntry(exec: ExecPlugin): object {
  const {apiVersion, command, args, installHint, interactiveMode} = exec
  const env = Object.entries(exec.env).map(([name, value]) => ({name, value: value.revealText()}))
  return {
    apiVersion,
    command,
    args,
    env,
    installHint,
    interactiveMode,
    provideClusterInfo: Boolean(exec.cluster),
  }
}

function userEntry({identity, impersonation}: Endpoint): object {
  const {certificate, certificateFiles: files} = identity
  const [, username, password] = /^(.*?):(.*)$/s.exec(identity.basic?.revealText() ?? '') ?? []
  return {
    token: identity.token?.revealText(),
    tokenFile: identity.tokenFile,
    username,
    password,
    // A file that is renewed in place stays a file.
    'client-certificate': files?.cert,
    'client-certificate-data': files ? undefined : certificate?.cert.toString('base64'),
    'client-key': files?.key,
    'client-key-data': files?.key ? undefined : certificate?.key.revealBase64(),
    exec: identity.exec && execEntry(identity.exec),
    ...(impersonation?.user && {
      as: impersonation.user,
      'as-uid': impersonation.uid,
      'as-groups': impersonation.groups,
      'as-user-extra': impersonation.extra,
    }),
  }
}

/** A kubeconfig for other programs. It holds what the endpoint holds, and so nothing that was left out of that. */
export function kubeconfigFor(endpoint: Endpoint, {name, namespace, user}: LentContext): Sensitive {
  const extension = endpoint.identity.exec?.cluster?.config
  const cluster = {
    server: endpoint.server,
    'certificate-authority-data': endpoint.ca?.toString('base64'),
    'tls-server-name': endpoint.tlsServerName,
    'insecure-skip-tls-verify': endpoint.insecure || undefined,
    'proxy-url': endpoint.proxyUrl?.revealText(),
    'disable-compression': endpoint.disableCompression || undefined,
    extensions: extension ? [{name: 'client.authentication.k8s.io/exec', extension}] : undefined,
  }
  const config = {
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': name,
    contexts: [{name, context: {cluster: name, user: user ?? name, namespace}}],
    clusters: [{name, cluster}],
    users: user === undefined ? [{name, user: userEntry(endpoint)}] : [],
  }
  return Sensitive.of(JSON.stringify(config, null, 2))
}
