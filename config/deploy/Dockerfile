# From the repository root: docker build -f config/deploy/Dockerfile -t damper:dev .
FROM golang:1.27 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN make install PREFIX=/usr DESTDIR=/image \
 && install -D -m 644 /etc/ssl/certs/ca-certificates.crt /image/etc/ssl/certs/ca-certificates.crt \
 && echo 'damper:x:65532:65532::/home/damper:/sbin/nologin' >/image/etc/passwd

# The binary is statically linked, and embeds the time zone database.
FROM scratch
COPY --from=build /image /
USER 65532:65532
WORKDIR /etc/damper/state
EXPOSE 8484
ENTRYPOINT ["/usr/bin/damper"]
CMD ["-f", ".", "--listen", ":8484"]
