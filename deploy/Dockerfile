# From the repository's root: docker build -f deploy/Dockerfile -t hoofbeat .
# docs/containers.md says how to run it.

FROM node:22-slim AS build
WORKDIR /build
COPY package.json package-lock.json .npmrc ./
# The native modules come prebuilt, and the package's own build needs the sources below.
RUN npm ci --ignore-scripts
COPY tsconfig.json tsconfig.build.json vite.client.config.ts ./
COPY src src
COPY web-console web-console
COPY web-demo web-demo
RUN npm run build && npm prune --omit=dev --ignore-scripts

FROM node:22-slim
WORKDIR /app
COPY --from=build /build/package.json ./
COPY --from=build /build/node_modules node_modules
COPY --from=build /build/dist dist
COPY deploy/hoofbeat.yaml ./
RUN install -d -o 1000 -g 1000 -m 700 data
# The image's user "node", by number so that Kubernetes can tell that it is not root.
USER 1000:1000
VOLUME /app/data
EXPOSE 61613 61614 8161
HEALTHCHECK --interval=5s --start-period=30s CMD ["node", "-e", "fetch(`http://127.0.0.1:${process.env.HOOFBEAT_WS_PORT || 61614}/readyz`).then(({ ok }) => process.exit(ok ? 0 : 1))"]
# With no shell or npm in between, SIGTERM and SIGHUP reach the broker.
ENTRYPOINT ["node", "dist/cli/main.js"]
CMD ["serve"]
